//! How far a launch had got over time, in a bounded number of points.

use crate::Seconds;
use serde::{Deserialize, Serialize};

/// What a course keeps, however long the job runs.
const POINTS: usize = 96;
/// The milliseconds between two points at first.
const CLOSEST: u64 = 250;

/// Milliseconds since the node first had a rank, the MPI operations that its ranks had completed by
/// then, and the milliseconds for which they had made no progress of any kind.
pub type Milestone = (u64, u64, u64);

/// Evenly spaced points, oldest first, and then the latest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Course(pub Vec<Milestone>);

impl Course {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, point: Milestone) {
        let spacing = CLOSEST.max(point.0 / POINTS as u64);
        if matches!(self.0[..], [.., before, latest] if latest.0 - before.0 < spacing) {
            self.0.pop();
        }
        if self.0.len() == POINTS {
            self.0 = self.0.iter().copied().step_by(2).collect();
        }
        self.0.push(point);
    }
}

/// The course of one node, which stands for the job: that of the launch's first rank.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub host: String,
    pub course: Course,
    /// The time without progress that was taken for a stall, if there was one.
    pub threshold: Option<Seconds>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_has_few_points_and_no_part_without() {
        let (mut course, day) = (Course::default(), 86_400_000);
        (0..=day).step_by(100).for_each(|at| course.add((at, at / 7, 0)));
        let Course(points) = course;
        assert!(points.len() <= POINTS && points[0].0 == 0 && points[points.len() - 1] == (day, day / 7, 0));
        assert!(points.windows(2).all(|pair| pair[1].0 - pair[0].0 < day / 16), "{points:?}");
    }
}

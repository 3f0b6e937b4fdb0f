//! What one stack shows by itself. A large job has few distinct stacks, and each is read once.

use super::classify::{call_of, innermost_own, is_librarys, mpi_entry};
use super::{Within, within};
use crate::frames::Meaning;
use crate::layers::{Layer, known, layer};
use rankle_model::{Frame, StackTable};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A stack's frames, outermost first.
pub struct Trail<'a> {
    frames: Vec<&'a Frame>,
    /// Where it enters MPI, and by which routine.
    pub entry: Option<usize>,
    pub routine: Option<Rc<str>>,
    /// The program's innermost frame outside MPI.
    pub own: Option<usize>,
    /// The known call that it ends in; and outside that, the frame to show and the program's innermost.
    pub call: Option<Within>,
    pub own_of_call: Option<usize>,
    pub caller: Option<usize>,
    /// The program's innermost frame of all.
    pub innermost: Option<usize>,
    pub runtime: Option<Within>,
    /// It ends in a runtime's own work.
    pub works: bool,
    pub in_pool: bool,
    pub is_librarys: bool,
    pub awaits_device: bool,
    pub offloads: bool,
}

impl<'a> Trail<'a> {
    fn new(frames: Vec<&'a Frame>) -> Trail<'a> {
        let (entry, call) = (mpi_entry(&frames), call_of(&frames));
        let program = |end: usize| frames[..end].iter().rposition(|frame| layer(frame) == Layer::Program);
        let has = |meaning| frames.iter().any(|frame| known(frame).meaning == meaning);
        let inner = frames.iter().rev().map(|frame| layer(frame)).find(|layer| !layer.is_beneath_notice());
        Trail {
            entry,
            routine: entry.and_then(|entry| frames[entry].mpi_call()).map(Rc::from),
            own: innermost_own(&frames[..entry.unwrap_or(frames.len())]),
            call,
            own_of_call: call.and_then(|call| innermost_own(&frames[..call.at])),
            caller: call.and_then(|call| program(call.at)),
            innermost: program(frames.len()),
            runtime: within::runtime(&frames),
            works: within::read(&frames).is_some_and(|call| call.meaning == Meaning::Works),
            in_pool: inner == Some(Layer::Pool),
            is_librarys: is_librarys(&frames),
            awaits_device: has(Meaning::Device),
            offloads: has(Meaning::Offloads),
            frames,
        }
    }
}

impl<'a> std::ops::Deref for Trail<'a> {
    type Target = [&'a Frame];

    fn deref(&self) -> &[&'a Frame] {
        &self.frames
    }
}

#[derive(Default)]
pub struct Trails<'a> {
    /// By the addresses of their frames, which nodes share.
    all: FxHashMap<Vec<*const Frame>, Rc<Trail<'a>>>,
    /// Those of the table that was last asked about, by their numbers there.
    table: Option<&'a StackTable>,
    numbered: Vec<Option<Rc<Trail<'a>>>>,
}

impl<'a> Trails<'a> {
    pub fn of_frames(&mut self, frames: &[&'a Frame]) -> Rc<Trail<'a>> {
        let key = frames.iter().map(|&frame| frame as *const Frame).collect();
        self.all.entry(key).or_insert_with(|| Rc::new(Trail::new(frames.to_vec()))).clone()
    }

    pub fn of(&mut self, table: &'a StackTable, stack: Option<u32>) -> Rc<Trail<'a>> {
        if self.table.replace(table).is_none_or(|last| !std::ptr::eq(last, table)) {
            self.numbered.clear();
            self.numbered.resize(table.stacks.len(), None);
        }
        let Some(stack) = stack.filter(|&stack| (stack as usize) < table.stacks.len()) else {
            return self.of_frames(&[]);
        };
        if let Some(trail) = &self.numbered[stack as usize] {
            return trail.clone();
        }
        let trail = self.of_frames(&table.frames_of(stack));
        self.numbered[stack as usize].insert(trail).clone()
    }
}

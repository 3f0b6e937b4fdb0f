//! The rule of git-bayesect 1.2, written anew so that thousands of hunts can be simulated. Versions before the
//! change and from it on have a failure rate each, both with Jeffreys' prior. It tries the version that leaves
//! the least entropy in expectation, the nearest to the middle among equals.

/// The trials so far. As in git-bayesect, versions are counted from the newest.
pub struct Bayesect {
    /// The passes and the failures at each version.
    seen: Vec<[usize; 2]>,
    /// For each count k, the logarithms of Γ(k + ½) / Γ(½) and of k!.
    gammas: Vec<(f64, f64)>,
}

impl Bayesect {
    /// Hunts until one version has this probability of being the first bad one. Returns that, if it came to
    /// it, and the number of trials.
    pub fn hunt(
        count: usize,
        confidence: f64,
        most: usize,
        mut fails: impl FnMut(usize) -> bool,
    ) -> (Option<usize>, usize) {
        let mut state = Bayesect { seen: vec![[0; 2]; count], gammas: vec![(0.0, 0.0)] };
        for trials in 0..most {
            let beliefs = state.beliefs();
            if let Some(back) = beliefs.iter().position(|belief| belief.0 >= confidence) {
                return (Some(count - 1 - back), trials);
            }
            let back = choose(&beliefs);
            state.seen[back][usize::from(fails(count - 1 - back))] += 1;
            let (half, whole) = state.gammas[trials];
            state.gammas.push((half + (trials as f64 + 0.5).ln(), whole + (trials as f64 + 1.0).ln()));
        }
        (None, most)
    }

    /// For each version, the probability that it is the first bad one, and the new and old rates if so.
    fn beliefs(&self) -> Vec<(f64, f64, f64)> {
        let add = |sum: [usize; 2], seen: &[usize; 2]| [sum[0] + seen[0], sum[1] + seen[1]];
        let evidence = |[a, b]: [usize; 2]| self.gammas[a].0 + self.gammas[b].0 - self.gammas[a + b].1;
        let rate = |[passed, failed]: [usize; 2]| (failed as f64 + 0.5) / ((passed + failed) as f64 + 1.0);
        let (all, mut new) = (self.seen.iter().fold([0; 2], add), [0; 2]);
        let mut beliefs = Vec::from_iter(self.seen.iter().map(|seen| {
            new = add(new, seen);
            let old = [all[0] - new[0], all[1] - new[1]];
            (evidence(new) + evidence(old), rate(new), rate(old))
        }));
        let total = rankle_hunt::rate::ln_sum(&Vec::from_iter(beliefs.iter().map(|belief| belief.0)));
        beliefs.iter_mut().for_each(|belief| belief.0 = (belief.0 - total).exp());
        beliefs
    }
}

/// The expected entropy is the present one, less the outcome's, plus the outcome's if the change were known.
fn choose(beliefs: &[(f64, f64, f64)]) -> usize {
    let entropy = |rate: f64| rankle_hunt::rate::entropy([rate, 1.0 - rate]);
    // Neighbours mostly share their rates.
    let mut entropies = Vec::new();
    for alike in beliefs.chunk_by(|a, b| (a.1, a.2) == (b.1, b.2)) {
        entropies.extend(std::iter::repeat_n((entropy(alike[0].1), entropy(alike[0].2)), alike.len()));
    }
    let mut failure: f64 = beliefs.iter().map(|(mass, new, _)| mass * new).sum();
    let mut known: f64 = beliefs.iter().zip(&entropies).map(|(belief, (new, _))| belief.0 * new).sum();
    let gains = Vec::from_iter(beliefs.iter().zip(&entropies).map(|((mass, new, old), bits)| {
        let gain = entropy(failure) - known;
        failure += mass * (old - new);
        known += mass * (bits.1 - bits.0);
        gain
    }));
    let best = gains.iter().copied().fold(f64::MIN, f64::max);
    let equals = (0..gains.len()).filter(|&back| gains[back] > best - 1e-11);
    equals.min_by_key(|back| back.abs_diff(gains.len() / 2)).expect("there are versions")
}

//! Shortens the names of C++ functions, which can fill a screen each.

use rankle_model::Report;

/// The widest that a name is left.
const WIDEST: usize = 44;

/// Without template arguments, and then without outer scopes. The class and the function always stay.
pub fn short(name: &str) -> String {
    if name.chars().count() <= WIDEST {
        return name.to_owned();
    }
    let name = without_template_arguments(name);
    let scopes = Vec::from_iter(name.match_indices("::").map(|(at, _)| at));
    let outer = &scopes[..scopes.len().saturating_sub(1)];
    match outer.iter().find(|&&at| name[at..].chars().count() < WIDEST).or(outer.last()) {
        Some(&at) if name.chars().count() > WIDEST => format!("…{}", &name[at..]),
        _ => name,
    }
}

fn without_template_arguments(name: &str) -> String {
    let mut depth = 0usize;
    let mut short = String::new();
    for c in name.chars() {
        match c {
            '<' if !short.ends_with("operator") && !short.ends_with("operator<") => depth += 1,
            '>' if depth > 0 => {
                depth -= 1;
                short += if depth == 0 { "<…>" } else { "" };
            }
            _ if depth == 0 => short.push(c),
            _ => {}
        }
    }
    // A comparison among the arguments, as in `f<(a < b)>`, leaves one open.
    if depth == 0 { short } else { name.to_owned() }
}

/// Shortens the names of a report's frames wherever a sentence has them.
pub struct Shortener(Vec<(String, String)>);

impl Shortener {
    pub fn of(report: &Report) -> Shortener {
        // Sentences name the frames of the blamed and of the largest crowds.
        const PATHS: usize = 200;
        let blamed = report.findings.iter().chain(&report.warnings).flat_map(|finding| &finding.frame);
        let frames = blamed.chain(report.paths.iter().take(PATHS).flat_map(|path| &path.frames));
        let mut long = Vec::from_iter(frames.map(|frame| frame.name()).filter(|name| name.len() > WIDEST));
        // One name may hold another.
        long.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        long.dedup();
        Shortener(long.into_iter().map(|name| (short(&name), name)).collect())
    }

    pub fn apply(&self, line: String) -> String {
        self.0.iter().fold(
            line,
            |line, (short, long)| if line.contains(long) { line.replace(long, short) } else { line },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn template_arguments_go_first_and_then_scopes() {
        assert_eq!(without_template_arguments("a::B<c<d>, e>::operator<<"), "a::B<…>::operator<<");
        assert_eq!(without_template_arguments("f<(a < b)>::g"), "f<(a < b)>::g");
        assert_eq!(short("Field<double>::relax"), "Field<double>::relax");
        assert_eq!(short("Field<std::vector<double, std::allocator<double> > >::relax"), "Field<…>::relax");
        assert_eq!(
            short("picongpu::particles::manipulators::detail::Functor<pmacc::Species>::operator()"),
            "…::detail::Functor<…>::operator()"
        );
        let plain = "a_function_in_c_whose_name_is_very_long_and_has_no_scope";
        assert_eq!(short(plain), plain);
    }
}

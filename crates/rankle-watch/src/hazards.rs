//! Settings of a rank that will hide evidence.

mod sections;

use crate::{launchers, procfs};
use sections::Sections;
use std::path::Path;

const KERNEL_THREADS: &str = "-ll:force_kthreads";
/// Realm and Legion add the words of these to the command line.
const DEFAULT_ARGUMENTS: [&str; 2] = ["REALM_DEFAULT_ARGS", "LEGION_DEFAULT_ARGS"];
/// Where the system keeps programs that a user neither builds nor can rebuild.
const SYSTEM_FOLDERS: [&str; 7] =
    ["/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/lib/", "/usr/lib64/", "/usr/libexec/"];
/// By their names without a version. What they run has its own names and lines.
const INTERPRETERS: [&str; 12] =
    ["python", "pypy", "julia", "java", "perl", "ruby", "node", "R", "lua", "tclsh", "env", "busybox"];
const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// One sentence for each, with its remedy.
pub fn of(pid: u32) -> Vec<String> {
    let link = format!("/proc/{pid}/exe");
    let sections = Sections::read(Path::new(&link));
    let program = std::fs::read_link(&link).ok();
    let stripped =
        program.zip(sections.as_ref()).and_then(|(program, sections)| stripped(&program, sections));
    [user_threads(pid, sections.as_ref()), stripped].into_iter().flatten().collect()
}

fn user_threads(pid: u32, sections: Option<&Sections>) -> Option<String> {
    let linked = || sections.is_some_and(|sections| sections.has_symbol(b"_ZN5Realm7Runtime"));
    if !procfs::maps(pid).contains("/librealm") && !linked() {
        return None;
    }
    let (arguments, environment) = (procfs::arguments(pid), procfs::environment(pid)?);
    let defaults = DEFAULT_ARGUMENTS.iter().filter_map(|name| environment.get(name));
    let mut settings = arguments.iter().map(String::as_str).chain(defaults);
    (!settings.any(|words| words.contains(KERNEL_THREADS))).then(|| {
        format!(
            "Realm hides the stacks of tasks that wait; to see them in a hang, add {KERNEL_THREADS} to the \
             program's arguments or to REALM_DEFAULT_ARGS"
        )
    })
}

fn stripped(program: &Path, sections: &Sections) -> Option<String> {
    let name = program.file_name()?.to_str()?;
    let unversioned = name.split(|c: char| c.is_ascii_digit() || c == '-').next()?;
    let is_tool = SYSTEM_FOLDERS.iter().any(|folder| program.starts_with(folder))
        || INTERPRETERS.contains(&unversioned)
        || launchers::is_wrapper(name)
        || launchers::is_launcher(name);
    let has_names = [".symtab", ".debug_info", ".zdebug_info"].iter().any(|name| sections.has(name));
    (!is_tool && !has_names && !has_debug_file(program, sections)).then(|| {
        format!(
            "{} is stripped, so its functions will have no names or lines; build it with -g and without -s or \
             strip, or keep its debug file beside it (objcopy --add-gnu-debuglink)",
            program.display()
        )
    })
}

/// Looks where the symboliser will.
fn has_debug_file(program: &Path, sections: &Sections) -> bool {
    let by_id = sections.build_id().and_then(|id| {
        let (first, rest) = id.split_at_checked(2)?;
        Some(Path::new(DEBUG_FOLDER).join(format!(".build-id/{first}/{rest}.debug")))
    });
    let by_link = sections.debug_link().zip(program.parent()).map(|(name, folder)| {
        let mirror = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        [folder.join(&name), folder.join(".debug").join(&name), mirror.join(&name)]
    });
    by_id.into_iter().chain(by_link.into_iter().flatten()).any(|path| path != program && path.is_file())
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    /// Runs `build` in a new folder, and looks at the program `a` that it leaves there.
    fn hazards(build: &str, arguments: &[&str], defaults: &str) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let source = "#include <unistd.h>\nint main() { char c; return write(1, \"\", 1) + read(0, &c, 1); }";
        std::fs::write(folder.path().join("a.c"), source).unwrap();
        assert!(Command::new("sh").args(["-ec", build]).current_dir(&folder).status().unwrap().success());
        let mut command = Command::new(folder.path().join("a"));
        command
            .args(arguments)
            .env("REALM_DEFAULT_ARGS", defaults)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let found = super::of(child.id());
        child.wait().unwrap();
        found
    }

    #[test]
    fn a_stripped_program_is_a_hazard_unless_its_debug_file_is_there() {
        let split =
            "cc -g a.c -o a; objcopy --only-keep-debug a a.dbg; strip a; objcopy --add-gnu-debuglink=a.dbg a";
        assert_eq!(hazards("cc a.c -o a", &[], ""), [""; 0]);
        assert_eq!(hazards(split, &[], ""), [""; 0]);
        assert_eq!(hazards("cc -s a.c -o python3.12; ln -s python3.12 a", &[], ""), [""; 0]);
        assert!(hazards(&format!("{split}; rm a.dbg"), &[], "")[0].contains("/a is stripped"));
    }

    #[test]
    fn realm_needs_kernel_threads_on_the_command_line_or_in_its_variable() {
        let build = "cc a.c -o a -Wl,--defsym=_ZN5Realm7Runtime4initEPiPPPc=main";
        assert!(hazards(build, &["-ll:cpu", "2"], "")[0].contains("add -ll:force_kthreads"));
        assert_eq!(hazards(build, &["-ll:force_kthreads"], ""), [""; 0]);
        assert_eq!(hazards(build, &[], "-ll:cpu 2 -ll:force_kthreads"), [""; 0]);
    }
}

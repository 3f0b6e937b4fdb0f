//! Frames get the right names and lines, wherever the debug information is.

mod common;

use common::{Folder, Shot, have, place_of};

fn assert_nested(shot: &Shot) {
    shot.assert_path("main outer folded leaf pause");
    for function in ["main", "outer", "folded", "leaf"] {
        let frame = shot.frame(function);
        assert_eq!(frame.place(), place_of("nested.c", &format!("in {function} */")));
        assert_eq!(frame.inlined, function == "folded");
    }
}

fn nested_after(flags: &str, preparation: &str) -> Option<Shot> {
    let folder = Folder::with("nested.c", flags)?;
    folder.shell(preparation);
    Some(folder.start(&[]).capture_blocked())
}

#[test]
fn lines_and_inlined_frames_in_every_kind_of_executable() {
    for flags in ["-pie -fPIE", "-no-pie", "-static", "-gdwarf-4", "-gz", "-gsplit-dwarf", "-flto"] {
        let Some(shot) = nested_after(flags, "true") else { return };
        println!("{flags}");
        assert_nested(&shot);
        assert!(shot.path(1).ends_with(" outer folded leaf pause "), "{}", shot.path(1));
    }
}

const SPLIT: &str = "objcopy --only-keep-debug --compress-debug-sections program program.debug
    strip program; objcopy --add-gnu-debuglink=program.debug program";

#[test]
fn a_debug_link_is_followed() {
    let hidden = format!("{SPLIT}; mkdir .debug; mv program.debug .debug");
    for (flags, preparation) in [("-Wl,--build-id", SPLIT), ("-Wl,--build-id=none", &hidden)] {
        let Some(shot) = nested_after(flags, preparation) else { return };
        assert_nested(&shot);
    }
}

#[test]
fn a_debug_file_of_another_build_is_ignored() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let Some(folder) = Folder::with("nested.c", flags) else { return };
        folder.shell(SPLIT);
        folder.compile("nested.c", &format!("-Dleaf=other -O1 -o program.debug {flags}"));
        let shot = folder.start(&[]).capture_blocked();
        let own: Vec<_> =
            shot.frames(0).into_iter().filter(|frame| frame.module_name() == "program").collect();
        assert_eq!(own.len(), 4);
        assert!(own.iter().all(|frame| frame.function.is_none() && frame.line.is_none()), "{own:?}");
    }
}

#[test]
fn what_dwz_moved_out_is_found() {
    let preparation = "cp program twin; dwz -m shared.debug program twin; test -s shared.debug";
    let Some(shot) = have(&["dwz"]).then(|| nested_after("", preparation)).flatten() else { return };
    assert_nested(&shot);
}

#[test]
fn a_rebuilt_executable_is_not_mistaken_for_the_running_one() {
    let Some(folder) = Folder::with("nested.c", "") else { return };
    let target = folder.start(&[]);
    folder.compile("loops.c", "-o new");
    folder.shell("mv new program");
    let shot = target.capture_blocked();
    assert_nested(&shot);
    assert_eq!(shot.frame("main").module, folder.path("program").to_str().unwrap());
}

#[test]
fn a_replaced_library_keeps_its_names() {
    let Some(folder) = Folder::with("library.c", "-shared -fPIC") else { return };
    folder.shell("mv program libwork.so");
    folder.compile("uses_library.c", "-o program -L. -lwork -Wl,-rpath,'$ORIGIN'");
    let target = folder.start(&[]);
    folder.compile("library.c", "-shared -fPIC -Dthrough_library=impostor -o new.so");
    folder.shell("mv new.so libwork.so");
    // Without these capabilities root is refused `map_files` too, and the library is read from memory.
    common::drop_capabilities(&[common::SYS_ADMIN, common::CHECKPOINT_RESTORE]);
    let shot = target.capture_when(|shot| shot.path(0).ends_with(" spin "));
    shot.assert_path("main through_library spin");
    assert_eq!(shot.frame("through_library").line, None);
}

#[test]
fn cpp_names_have_no_parameters() {
    let Some(folder) = Folder::with("grid.cpp", "") else { return };
    let shot = folder.start(&[]).capture_blocked();
    shot.assert_path("hydro::Grid<double>::advance pause");
    assert!(shot.path(0).contains("drive<double> hydro::Grid"), "{}", shot.path(0));
}

#[test]
fn fortran_names_read_as_in_the_source() {
    for (flags, path) in [("", "main solver physics::step relax"), ("-g0", "main MAIN__ physics::step relax")]
    {
        let Some(folder) = Folder::with("physics.f90", &format!("-fno-inline {flags}")) else { return };
        folder.start(&[]).capture_blocked().assert_path(path);
    }
}

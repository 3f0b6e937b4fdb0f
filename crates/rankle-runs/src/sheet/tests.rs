//! One table of experiments, saved in many ways.

use super::*;
use crate::Pool;

fn summary(text: &str, hints: &Hints) -> String {
    let run = |Imported { row, factors, .. }: &Imported| {
        let outcome = row.outcome.signature().map_or(row.outcome.word(), |signature| &signature.text);
        let at = row.at.map(|at| dates::date(at)[..16].replace("T00:00", ""));
        let own =
            [at, row.job.clone(), Some(outcome.to_owned()), row.seconds.map(|seconds| format!("{seconds}s"))];
        let factors = factors.iter().map(|(name, value)| format!("{name}={value}"));
        Vec::from_iter(own.into_iter().flatten().chain(factors)).join(" ")
    };
    match read(text, "a.csv", hints, false) {
        Ok(Some(sheet)) => Vec::from_iter(sheet.runs.iter().map(run)).join("; "),
        Ok(None) => "no table".to_owned(),
        Err(error) => format!("{error:#}"),
    }
}

fn plain(text: &str) -> String {
    summary(text, &Hints::default())
}

#[test]
fn every_saving_gives_the_same_runs() {
    for text in [
        "date,job,nodes,FI_X,dt,result,runtime\n2026-03-14,4100,2048,1,0.5,hang,12m\n2026-03-15,4101,512,unset,0.25,ok,1.5h\n",
        "sep=;\r\nS3D runs;;\r\nFailed;1\r\n;;\r\nDate;Job ID;# Nodes;FI_X;dt;Hung?;Runtime (min)\r\n\
         14.03.2026;4.100;2.048;1;0,5;Yes;12\r\n\r\n15.03.2026;4.101;512;-;0,25;no;90,0\r\nTotal;;2560\r\n",
        "Run\tDate\tJob\tNodes\tFI_X\tdt\tWorked\tElapsed\r1\t3/14/26\t4100\t2,048\t1\t0.5\tfroze\t0:12:00\r\
         2\t3/15/26\t4101\t512.0\tnot set\t0.25\t✓\t01:30:00\rkept by the team\r",
        "| When | job | nodes | FI_X | dt | Ergebnis | time |\n| 46095 | 4100 | 2 048 | 1 | 0.5 | Froze at step 3 | 12 min |\n\
         | March 15, 2026 | 4101 | 512 | default | 0.25 | OK (slow) | 1h 30m |\n",
    ] {
        let expected = "2026-03-14 4100 hang 720s FI_X=1 dt=0.5 nodes=2048; \
                        2026-03-15 4101 passed 5400s FI_X=(unset) dt=0.25 nodes=512";
        assert_eq!(plain(text), expected, "{text}");
    }
}

#[test]
fn a_yes_means_what_its_heading_asks() {
    assert_eq!(plain("a,Hung?\n1,✓\n2,no\n"), "hang a=1; passed a=2");
    assert_eq!(plain("a,Hung?,result\n1,y,\n2,n,0.37\n"), "hang a=1; passed a=2");
    assert_eq!(plain("a,OK?\n1,✓\n2,no\n"), "passed a=1; failed a=2");
    assert_eq!(plain("a,hung,crashed,state\n1,n,y,failed\n2,n,n,cancelled\n"), "crash a=1; stopped a=2");
    assert_eq!(plain("a,ExitCode\n1,0:0\n2,3:0\n3,0:15\n"), "passed a=1; exit code 3 a=2; stopped a=3");
    assert_eq!(plain("a,status,error\n1,failed,no such file\n2,ok,\n"), "failed a=1; passed a=2");
}

#[test]
fn a_run_that_did_not_hang_may_have_failed() {
    assert_eq!(
        plain("Hung?,exit code\nno,0\nno (slow),0\nno,139\nyes,1\nno,143\n"),
        "passed; passed; exit code 139; hang; stopped"
    );
    assert_eq!(plain("result,exit code\nok,1\ncancelled,1\n"), "passed; stopped");
}

#[test]
fn a_factor_is_not_taken_for_what_it_is_named_like() {
    assert_eq!(plain("RC,Ranks (per node),result\non,8,ran fine today\n"), "passed RC=on Ranks (per node)=8");
}

#[test]
fn what_may_be_meant_otherwise_is_noted() {
    let text = "kernel,result\nscan,ok (slow)\nsum,hang\nsort,ok\nTotal,3\n";
    let notes = read(text, "a.csv", &Hints::default(), false).unwrap().unwrap().notes;
    assert!(notes[0].starts_with("left out 1 row as a total or a comment, the first on line 3"), "{notes:?}");
    let tally = read("runs,failed\n5,1\n5,0\n", "a.csv", &Hints::default(), false).unwrap().unwrap();
    assert_eq!(tally.notes, ["each row counts as one run, whatever it has under \"runs\""]);
    assert!(notes[1].starts_with("took \"ok (slow)\" (line 2) for a pass"), "{notes:?}");
}

#[test]
fn the_time_is_that_to_failure_and_never_the_limit() {
    assert_eq!(plain("runtime,result\n\"1,500 s\",ok\n\"1,5 min\",ok\n"), "passed 1500s; passed 90s");
    assert_eq!(plain("walltime,runtime,result\n2:00:00,10m,ok\n"), "passed 600s");
    assert_eq!(plain("runtime,Time to freeze (min),result\n2h,12,hang\n"), "hang 720s");
    assert_eq!(plain("Crashed after,walltime,result\n1h,2h,crash\n"), "crash 3600s");
}

#[test]
fn one_value_has_one_spelling() {
    let text = "| FI_X | gpu | result |\n|---|:-:|---|\n| 131,072 | yes | ok |\n| 131072 | Y | ok |\n| auto | no | hang |\n";
    let runs = read(text, "a.csv", &Hints::default(), false).unwrap().unwrap().runs;
    let columns = Table::new(Pool::default(), Vec::new(), runs).columns;
    assert_eq!(
        Vec::from_iter(columns.iter().map(|column| column.values.join(" "))),
        ["yes no", "131072 auto"]
    );
}

#[test]
fn sacct_gives_a_run_for_each_job() {
    let jobs = "JobID|State|Start\n41|COMPLETED|2026-03-01T10:00:00\n42|PENDING|Unknown\n";
    assert_eq!(plain(jobs), "2026-03-01T10:00 41 passed; 42 unknown");
    assert!(plain(&format!("{jobs}41.batch|COMPLETED|\n")).contains("line 4 is a step of a job"));
}

#[test]
fn a_time_with_an_offset_is_moved_to_utc() {
    let text =
        "date,result\n2026-03-14T09:30:00.5+02:00,ok\n2026-03-14 21:30 -0500,ok\n2026-03-14T09:30:00Z,ok\n";
    assert_eq!(plain(text), "2026-03-14T07:30 passed; 2026-03-15T02:30 passed; 2026-03-14T09:30 passed");
}

#[test]
fn lists_versions_and_gaps_are_left_as_they_are() {
    let text = "CUDA_VISIBLE_DEVICES;ucx;FI_X;status\n0,1;1.10;;ok\n1,0;1.9;1;ok\n";
    assert_eq!(
        plain(text),
        "passed CUDA_VISIBLE_DEVICES=0,1 ucx=1.10; passed CUDA_VISIBLE_DEVICES=1,0 FI_X=1 ucx=1.9"
    );
    assert!(
        summary(text, &Hints { empty: Some("unset".into()), ..Hints::default() }).contains("FI_X=(unset)")
    );
    assert_eq!(plain("date,time,status\n2026-03-14,9:30,ok\n"), "2026-03-14T09:30 passed");
}

#[test]
fn what_cannot_be_known_is_named() {
    let undone = [
        "ran 10 min",
        "completed 3 of 10 steps",
        "finished (40/64 ranks)",
        "failed to reproduce",
        "hang fixed",
        "finished with nan",
        "ok, cancelled",
        "hung 0/5",
        "errors: 0",
        "error: none",
    ];
    for word in ["yes", "timeout", "ok but then hung", "ran out of time", "hang?"].into_iter().chain(undone) {
        assert!(
            plain(&format!("a,result\n1,ok\n2,{word:?}\n")).contains(&format!("{word:?} (line 3)")),
            "{word}"
        );
    }
    assert!(plain("a,result\n1,ok (3 of 5 hung)\n2,hang\n").contains("(line 2)"));
    assert!(plain("a,Hung?\n1,no\n2,yes\n3,no idea\n").contains("\"no idea\" (line 4)"));
    let hints = Hints { statuses: vec![("Yes".into(), Outcome::Passed)], ..Hints::default() };
    assert_eq!(summary("a,result\n1,yes\n", &hints), "passed a=1");
    assert!(plain("date,status\n01/02/2026,ok\n").contains("can be read two ways"));
    assert!(plain("date,status\nMonday,ok\n").contains("line 2: \"Monday\" is no date"));
    assert!(plain("status,dt\nok,0,5\n").contains("line 2 has more cells than the header"));
    assert!(plain("status,note\nok,\"5 inch\nhang,x\n").contains("line 2 opens a quote"));
    assert_eq!(plain("status,note\nok,5\"\nhang,\"a\n\"\"b\"\"\"\n"), "passed; hang");
    assert!(plain("status,dt,DT\nok,1,2\n").contains("two columns are headed"));
    assert_eq!(plain("x,y\n1,2\n"), "no table");
}

#[test]
fn an_export_has_no_formula_and_is_read_back() {
    let text =
        "date,result,=cmd,tag:status,FI_X,note\n2026-03-14,hang,+1,a,-1,@all\n2026-03-15,ok,=A1,b,unset,\n";
    let table = |text: &str| {
        let sheet = read(text, "a.csv", &Hints::default(), false).unwrap().unwrap();
        write(&Table::new(Pool::default(), Vec::new(), sheet.runs)).unwrap()
    };
    let written = table(text);
    assert!(written.split([',', '\n']).all(|cell| !cell.starts_with(['=', '+', '-', '@'])), "{written}");
    assert!(written.contains(",'=cmd,tag:status,FI_X\n") && written.contains("'@all"), "{written}");
    assert_eq!(table(&written), written);
}

//! One table, saved in many ways.

use super::*;

fn summary(text: &str, hints: &Hints) -> String {
    let entry = |entry: &Entry| format!("{}={}", entry.host, entry.standing.word());
    let sweep = |sweep: &Sweep| {
        format!("{}: {}", sweep.name, Vec::from_iter(sweep.nodes.iter().map(entry)).join(" "))
    };
    match read(text, hints) {
        Ok(sheet) => Vec::from_iter(sheet.sweeps.iter().map(sweep)).join("; "),
        Err(error) => format!("{error:#}"),
    }
}

fn plain(text: &str) -> String {
    summary(text, &Hints::default())
}

#[test]
fn every_layout_gives_the_same_sweeps() {
    for text in [
        "sweep,node,job,status\n1,n9,41,working\n1,n10,42,defective\n2,n9,,defective\n2,n10,,works\n",
        "sep=;\r\nGPU nodes, March;;\r\n;;\r\nStatus;Node Name;Sweep #\r\nOK;N10;2,0\r\nFAILED ;n9;2,0\r\n\r\n\
         Passed;n9;1,0\r\nbroken;n10;1,0\r\n;;\r\n",
        "Round\tHost\tResult\r1\tn9\t✓\r\tn10\t✗\rRound\tHost\tResult\r2\tn9\tbad\r\tn10\tgood\r",
        "sweep, node, status\n1, \"n9\", ok\n1, n10, bad\n2, n9, bad\n2, n10, ok\nTotal,4,\n",
        "Nodes,2\n\nnode,1,2,notes\nn9,ok,fail,\"reseated, twice\"\nn10,fail,ok,ok now\nTotal,1,1\n",
        ",,1,2\n,n9,ok,fail\n,n10,fail,ok\n",
        "Rechner;１;2\nn9;ok;fail\nn10;fail;ok\n",
        "sweep;n9;n10\n1;ok;fail\n2;fail;ok\n",
        "| node | 1 | 2 |\n| n9 | ok | fail |\n| n10 | fail | ok |\n",
        "node   1     2\nn9     ok    fail\nn10    fail  ok\n",
    ] {
        assert_eq!(plain(text), "1: n9=good n10=bad; 2: n9=bad n10=good", "{text}");
    }
}

#[test]
fn a_cell_may_list_hosts_and_a_node_may_be_tried_twice() {
    assert_eq!(plain("run,nodes,state\n1,\"n[1-2], n4\",ok\n1,n2,fail\n"), "1: n1=good n2=flaky n4=good");
}

#[test]
fn dates_are_read_in_any_spelling_but_never_guessed() {
    for date in [
        "2026-03-14",
        "14.03.2026",
        "14.3.26",
        "3/14/2026",
        "14/03/26",
        "14-Mar-26",
        "March 14, 2026",
        "46095",
        "2026-03-14T09:30:00Z",
        "3/14/26 9:30 PM",
        "20260314",
    ] {
        assert_eq!(plain(&format!("date;node;status\n{date};n1;ok\n")), "2026-03-14: n1=good", "{date}");
        assert_eq!(plain(&format!("node;{date}\nn1;ok\n")), "2026-03-14: n1=good", "{date}");
    }
    let open = "date,node,status\n01/02/2026,n1,ok\n";
    assert!(plain(open).contains("line 2: 01/02/2026 can be read two ways; add --dates"));
    let hints = Hints { dates: Some(Order::DayFirst), ..Hints::default() };
    assert_eq!(summary(open, &hints), "2026-02-01: n1=good");
    assert_eq!(plain(&format!("{open}01/20/2026,n1,bad\n")), "2026-01-02: n1=good; 2026-01-20: n1=bad");
}

#[test]
fn what_cannot_be_known_is_named() {
    let text = "sweep,node,status\r\n\r\n1,n1,ok\r\n1,n2,Kaputt\r\n";
    assert!(plain(text).contains("\"kaputt\" (line 4); say what each means"), "{}", plain(text));
    let hints = Hints { statuses: vec![("kaputt".into(), Standing::Bad)], ..Hints::default() };
    assert_eq!(summary(text, &hints), "1: n1=good n2=bad");
    assert!(plain("node,status,note\nn1,ok,\"new\nn2,bad,\n").contains("line 2 opens a quote"));
    assert!(plain("node,1,2\nn1,ok,x\n").contains("\"x\" (line 2)"));
    assert!(plain("node,1,2\nn1,1,0\n").contains("\"0\" (line 2)"));
    assert!(plain("1,n1,ok\n1,n2,bad\n").contains("it needs a header"));
    assert!(plain("sweep,job,status\n1,41,ok\n").contains("it needs a header"));
    assert!(plain("sweep,node,status\n#REF!,n1,ok\n").contains("line 2 does not say which sweep"));
    assert!(plain("sweep,node,status\n1,,ok\n").contains("line 2 has a status but no node"));
    assert!(plain("PK\u{3}\u{4}\0").contains("save it from the spreadsheet as CSV"));
}

use crate::{Names, Survey};
use rankle_model::Frame;
use serde_json::json;

fn names(lines: &[&str]) -> Names {
    let mut survey = Survey::default();
    survey.landmarks("UCX library /src/ucp/");
    lines.iter().for_each(|line| survey.text(line));
    survey.into()
}

#[track_caller]
fn check(known: &[&str], cases: &[(&str, &str)]) {
    let mut names = names(&[known, &Vec::from_iter(cases.iter().map(|case| case.0))].concat());
    let expected = cases.iter().map(|&(text, redacted)| if redacted.is_empty() { text } else { redacted });
    assert_eq!(Vec::from_iter(cases.iter().map(|case| names.text(case.0))), Vec::from_iter(expected));
}

#[test]
fn a_name_has_one_stand_in_wherever_it_is() {
    check(
        &["USER=marlowe", "SLURM_JOB_ACCOUNT=phy240017"],
        &[
            ("/home/marlowe/thesis/src/hydro.c:212", "/home/user1/dir1/src/hydro.c:212"),
            ("run_marlowe_3.log of MARLOWE", "run_user1_3.log of user1"),
            ("cd /scratch/phy240017/thesis.", "cd /scratch/account1/dir1."),
            ("thesis/mesh.h5 of my thesis", "dir1/mesh.h5 of my thesis"),
            (
                "write to k.marlowe+hpc@uni-x.edu or bo@mail.org",
                "write to user2@example.org or user3@example.org",
            ),
            ("File \"/data/My Secret Plan/a.py\", line 3", "File \"/data/dir2/a.py\", line 3"),
            ("/dev/shm/marlowe.1", "/dev/shm/user1.1"),
            (
                "https://github.com/openucx/ucx/issues?q=author:marlowe&in=/home/marlowe/thesis",
                "https://github.com/openucx/ucx/issues?q=author:user1&in=/home/user1/dir1",
            ),
            ("https://www.open-mpi.org/faq/?category=openfabrics#ib-locked-pages", ""),
        ],
    );
}

#[test]
fn numbered_homes_and_a_sites_own_folders_are_private() {
    check(
        &["SLURM_JOB_PARTITION=smithlab"],
        &[
            (
                "/home1/07123/carlotta/a.py: carlotta has no quota",
                "/home1/07123/user1/a.py: user1 has no quota",
            ),
            ("/usr/local/acmecorp/lib/liba.so", "/usr/local/dir1/lib/liba.so"),
            ("/dev/shm/watanabe/a.dat", "/dev/shm/dir2/a.dat"),
            ("queued in smithlab", "queued in account1"),
            ("/usr/local/cuda-12.2/targets/libcudart.so", ""),
        ],
    );
}

#[test]
fn hosts_keep_their_numbers_and_lists() {
    check(
        &["SLURM_JOB_NODELIST=tux[01-04],x9c[0-1]n3", "HOSTNAME=tux01.hpc.uni-x.edu"],
        &[
            ("[tux02:4021] on tux[01-03,09]", "[host-a02:4021] on host-a[01-03,09]"),
            ("bt.tux04.77.txt, and tux17", "bt.host-a04.77.txt, and host-a17"),
            ("x9c[0-1]n3", "host-b3,host-c3"),
            ("[mpiexec@tux01.hpc.uni-x.edu]", "[mpiexec@host-a01.example.org]"),
            ("https://help.uni-x.edu/docs.html", "https://host-d.example.org/docs.html"),
            ("tcp://10.1.2.3:80, 10.1.2.4 and 10.1.2.3.", "tcp://198.18.0.1:80, 198.18.0.2 and 198.18.0.1."),
            ("[fe80::a1:2]:22", "[2001:db8::3]:22"),
        ],
    );
}

#[test]
fn short_and_common_names_spare_other_words() {
    check(
        &["USER=root", "LOGNAME=a", "HOSTNAME=vm", "SLURM_NODELIST=n[1-2],master"],
        &[
            (
                "USER=root, root@vm, /root/x.c and /home/a/y.c",
                "USER=user1, user1@host-c, /user1/x.c and /home/user2/y.c",
            ),
            ("the root cause is a root=0 in a.out", ""),
            ("total-vm:4kB vm.max_map_count /proc/sys/vm/x nvme vm_area", ""),
            ("[vm:77] n1 and n2 wait, n[1-2]", "[host-c:77] host-b1 and host-b2 wait, host-b[1-2]"),
            ("f (n1=3, n12=n[1]) at fn1.c in the master thread", ""),
            ("[master:12] on node master", "[host-a:12] on node host-a"),
        ],
    );
}

#[test]
fn what_a_maintainer_needs_is_kept() {
    let kept = [
        "/usr/lib/x86_64-linux-gnu/libibverbs.so.1.14.44.0(ibv_reg_mr+0x12)",
        "/opt/cray/pe/mpich/8.1.25/ofi/lib/libmpi.so",
        "/sw/openmpi-4.1.5-q3xk/src/ucp/wireup.c and /venv/lib/python3.11/site-packages/h5py/_hl/files.py",
        "(h5py/_hl/files.py:3) in /sw/bin/sprayjet",
        "I/O at 3 MB/s, send/recv, 4/8, https://github.com/open-mpi/ompi/issues",
        "version 12.2.0.1, 127.0.0.1, memcpy@GLIBC_2.2.5, face::add at 12:30:45, ./hydro",
    ];
    check(&[], &kept.map(|text| (text, "")));
}

#[test]
fn a_program_may_be_called_as_its_account_and_folder_are() {
    let mut survey = Survey::default();
    survey.text("SLURM_JOB_ACCOUNT=hydro");
    survey.frame(&Frame {
        function: Some("hydro_step".into()),
        module: "/proj/hydro/hydro".into(),
        ..Frame::default()
    });
    let redacted = Names::from(survey).text("--account=hydro /proj/hydro/hydro in hydro_step");
    assert_eq!(redacted, "--account=account1 /proj/account1/hydro in hydro_step");
}

#[test]
fn an_entry_keeps_rankles_own_words() {
    let entry = |host, user| {
        json!({"host": host, "state": "running", "silent": [[host, "0-3"]], "function": "running",
               "facts": [[{"section": "variable", "name": "USER"}, user]]})
    };
    let (mut survey, mut value) = (Survey::default(), entry("running", "a"));
    survey.json(value.clone());
    Names::from(survey).json(&mut value);
    assert_eq!(value, entry("host-a", "user1"));
}

#[test]
fn a_web_address_keeps_only_what_is_public() {
    check(
        &[],
        &[
            ("origin git@github.com:janedoe/thesis.git", "origin git@github.com:dir1/dir2"),
            (
                "(https://wandb.ai/janedoe/thesis/runs?by=jane).",
                "(https://wandb.ai/dir1/dir3/runs?[hidden]).",
            ),
            ("logged in as janedoe", "logged in as dir1"),
            ("ssh://jdoe@code.uni-x.edu:2222/~jdoe/a.py", "ssh://user1@host-a.example.org:2222/~user1/a.py"),
            (
                "http://[hidden]@squid:3128, s3://smithlab/mesh.h5",
                "http://[hidden]@host-c:3128, s3://host-d/mesh.h5",
            ),
            ("jdoe@login3:thesis/mesh.h5", "user1@host-b3:dir3/mesh.h5"),
            ("docker://ghcr.io/janedoe/flow:1.2", "docker://ghcr.io/dir1/dir4"),
            ("code.uni-x.edu/smithlab/a.py", "host-a.example.org/dir5/a.py"),
            ("file:///scratch/thesis/a.py", "file:///scratch/dir3/a.py"),
            ("https://pytorch.org/docs/stable/elastic/errors.html#usage env:// tcp://localhost:29500", ""),
            ("docker://nvcr.io/nvidia/pytorch:24.01 docker://ubuntu:22.04 image@sha256:9f", ""),
        ],
    );
}

#[test]
fn a_site_needs_no_scheme() {
    check(
        &[],
        &[
            ("https_proxy=proxy.acme.com:3128", "https_proxy=host-a.example.org:3128"),
            ("no_proxy=localhost,.uni-x.edu,*.acme.com", "no_proxy=localhost,.example.org,*.example.org"),
            ("LM_LICENSE_FILE=27000@flexlm.rz.uni-y.de", "LM_LICENSE_FILE=27000@host-b.example.org"),
            (
                "[proxy:0:0] self.net(x), scipy.io, threading.local, a.pb.go:1234, water.com, self.model.fc",
                "",
            ),
        ],
    );
}

#[test]
fn only_a_files_ending_makes_it_one() {
    check(
        &[],
        &[
            ("cd /scratch/jane.doe", "cd /scratch/dir1"),
            ("quota of jane.doe, in jane.doe_3.log", "quota of dir1, in dir1_3.log"),
            ("/data/o.sorensen /scratch/maria.h /data/thesis.v2", "/data/dir2 /scratch/dir3 /data/dir4"),
            ("/data/a.F90 /data/mesh.h5 /data/job.o4711 /data/liba.so.1.2 /tmp/core.77", ""),
        ],
    );
}

#[test]
fn a_path_is_private_wherever_it_begins_and_whatever_cuts_it() {
    check(
        &[],
        &[
            ("/data/runs/lr=0.1,n=4/thesis/a.py", "/data/runs/dir1=0.1,n=4/dir2/a.py"),
            ("-o /data/%u/thesis/%j.out -B/data/plan", "-o /data/%u/dir2/%j.out -B/data/dir3"),
            (
                r"'failed\n/data/plan/a.py' done/gpfs/plan/a.py",
                r"'failed\n/data/dir3/a.py' done/gpfs/dir3/a.py",
            ),
            ("OUT=/plan /data/my-packages/plan/a.py", "OUT=/dir3 /data/dir4/dir3/a.py"),
            ("SLURM_JOB_NAME=plan MODE=plan", "SLURM_JOB_NAME=dir3 MODE=plan"),
        ],
    );
}

#[test]
fn prompts_and_schedulers_say_what_names_are() {
    check(
        &["SLURM_JOB_PARTITION=shared", "PIP_USER=yes", "GIT_AUTHOR_NAME=Jane Okafor"],
        &[
            (
                "[jdoe@frontend src]$ srun -n 4 -p smithlab ./a -p fast",
                "[user1@host-b src]$ srun -n 4 -p account1 ./a -p fast",
            ),
            (
                "from host <alder> by user <kmori> in cluster <birch>",
                "from host <host-a> by user <user2> in cluster <account2>",
            ),
            ("Okafor has no shared memory, yes", "user3 has no shared memory, yes"),
        ],
    );
}

#[test]
fn every_scheduler_has_its_word_for_an_account() {
    check(
        &[],
        &[
            ("#BSUB -P phy123", "#BSUB -P account1"),
            ("#PBS -q smithlab", "#PBS -q account2"),
            ("Partition=joneslab AllocNode", "Partition=account3 AllocNode"),
            ("ssh kmori@alder", "ssh user1@host-a"),
        ],
    );
}

#[test]
fn a_record_has_paths_in_its_launch_line_and_its_lambdas() {
    let entry = |command, function| json!({"facts": [[{"section": "launch", "name": "command"}, command]], "function": function});
    let mut value =
        entry("./solver -o results/thesis decks/a.in", "run<(lambda at /home/jdoe/plan/a.cpp:3:5)>");
    let mut survey = Survey::default();
    survey.json(value.clone());
    Names::from(survey).json(&mut value);
    assert_eq!(
        value,
        entry("./solver -o dir1/dir2 dir3/a.in", "run<(lambda at /home/user1/dir4/a.cpp:3:5)>")
    );
}

#[test]
fn a_name_does_not_change_a_known_message() {
    let mut survey = Survey::default();
    survey.code("Segmentation fault");
    survey.text("USER=fault");
    assert_eq!(Names::from(survey).text("USER=fault: Segmentation fault"), "USER=user1: Segmentation fault");
}

#[test]
fn a_long_word_is_read_once() {
    for part in ["a@b:", "tux[1]", "tux[01]-", "1..", "/a=", "é-"] {
        let (line, start) = (part.repeat(40_000), std::time::Instant::now());
        names(&["SLURM_NODELIST=tux[01-04]", &line]).text(&line);
        assert!(start.elapsed().as_secs() < 60, "{part}");
    }
}

#[test]
fn a_dotted_name_is_no_host_for_its_dots() {
    check(
        &[],
        &[
            ("LAMMPS, at https://lammps.sandia.gov", "LAMMPS, at https://host-b.example.org"),
            ("ask jane@physics.uni-x.edu about physics.f90", "ask user1@example.org about physics.f90"),
            ("omar@gpu1.iitx.ac.in on gpu1", "user2@host-a1.example.org on host-a1"),
            ("download from https://download.pytorch.org/whl", ""),
            ("run2.tar.gz  v2.pb.cc  wrf-2.x.mp  self.block.se  net.block.se(x)", ""),
        ],
    );
}

#[test]
fn a_launchers_options_end_at_the_program() {
    check(
        &[],
        &[
            (
                "mpirun --mca pml ob1 --host tux1:4,tux2:4 ./a -H tall",
                "mpirun --mca pml ob1 --host host-a1:4,host-a2:4 ./a -H tall",
            ),
            ("srun -J 'a b' -o /tmp/a.out -A phy17 a", "srun -J 'a b' -o /tmp/a.out -A account1 a"),
            ("srun -n 4 ./a -w periodic -A matrix.mtx", ""),
            ("srun -n4 a -p fast", ""),
        ],
    );
}

#[test]
fn a_label_names_somebody_unless_a_quantity_or_code_follows() {
    check(
        &[],
        &[
            ("Host Name: alder", "Host Name: host-a"),
            ("w1: birch:12:12 [0] NCCL INFO", "w1: host-b:12:12 [0] NCCL INFO"),
            ("daemon: [[47,0],0] on node cedar", "daemon: [[47,0],0] on node host-c"),
            ("{'user': 'İlkay'} of İlkay", "{'user': 'user1'} of user1"),
            ("Memory on host: 512GB", ""),
            ("copy (host=0x7ffc10), connect(host=args.master, user=self.user), args", ""),
        ],
    );
}

#[test]
fn a_number_may_be_a_person_or_a_project() {
    check(
        &[],
        &[
            ("/scratch/x1234567/a.c /scratch/project_462000123/a.c", "/scratch/dir1/a.c /scratch/dir2/a.c"),
            ("/home/20231234/src/a.c /home/users/jones", "/home/user1/src/a.c /home/users/user2"),
            ("/data/x86_64/rank.1024/a.log", ""),
        ],
    );
}

#[test]
fn versions_modules_and_hardware_stay() {
    check(
        &["SLURM_JOB_PARTITION=a100", "SLURM_JOB_QOS=python3", "PATH=/sw/hypre/2.28-foss/bin"],
        &[
            ("NVIDIA A100-SXM4 --gres=gpu:a100:4 /usr/bin/python3.11", ""),
            ("LOADEDMODULES=hypre/2.28-foss:math/hypre/2.28-foss", ""),
            ("cufft==11.0.2.54, nvidia-cublas  12.1.3.1, ifort (IFORT) 17.0.4.196", ""),
            (
                "peer/10.1.2.3:80 3.1.2.3:22 NCCL_ID 10.1.2.4",
                "peer/198.18.0.1:80 198.18.0.2:22 NCCL_ID 198.18.0.3",
            ),
            ("/venv/lib/python3.13t/asyncio/tasks.py ../sysdeps/unix/sysv/poll.c", ""),
            ("/data/src/grid.cppm:12 /data/src/./sprayjet", ""),
        ],
    );
}

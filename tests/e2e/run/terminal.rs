//! A run at a real pseudo-terminal.

use std::fs::File;
use std::io::{self, Write};
use std::thread;

use nix::pty::openpty;
use nix::sys::termios::{LocalFlags, tcgetattr};
use serde_json::json;

use super::{Running, WAIT_FOR_FINISH, Workdir};

struct Session {
    keyboard: File,
    shell: Running,
}

impl Session {
    /// Runs `script` in a new session, with all that its terminal shows going to the file `screen`.
    fn start(workdir: &Workdir, script: &str) -> Self {
        let pty = openpty(None, None).unwrap();
        // The copies are closed on exec, so other tests' children do not hold the terminal open.
        let [master, slave] = [pty.master, pty.slave].map(|fd| File::from(fd.try_clone().unwrap()));
        let (mut display, log) = (master.try_clone().unwrap(), workdir.dir.join("screen"));
        let mut screen = File::create(&log).unwrap();
        thread::spawn(move || io::copy(&mut display, &mut screen));

        let mut command = workdir.program(&workdir.stage.world.deployer, "setsid");
        command.args(["--ctty", "--wait", "sh", "-c", script]);
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        Self { keyboard: master, shell: Running { child: command.spawn().unwrap(), log } }
    }

    fn type_in(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }
}

#[test]
fn the_tool_has_the_terminal_gets_one_ctrl_c_and_is_not_left_suspended() {
    let workdir = Workdir::new("run-tty", &json!({}));
    let ask = "echo $PPID > run; [ -t 0 ] && [ -t 1 ] && echo Go on? && read answer";
    workdir.install("tool", &format!("{ask}; echo $answer > answer\n{WAIT_FOR_FINISH}"));
    let script = "driftgate run --stack $STACK -- tool; echo Next?; read next; exit $next";
    let mut session = Session::start(&workdir, script);

    workdir.await_text("screen", "Go on?");
    session.type_in("yes\n");
    workdir.pid("pid");
    session.type_in("\x1a");
    workdir.await_text("screen", "A run is not suspended");
    session.type_in("\x03");
    workdir.await_text("signals", "INT");

    assert_eq!(workdir.signals_after_probe(workdir.pid("run")), "INT");
    assert_eq!(workdir.read("answer"), "yes\n");
    workdir.write("finish", "");
    workdir.await_text("screen", "Deploy 1 failed: the command got SIGINT");
    workdir.await_text("screen", "Next?");
    session.type_in("7\n");
    session.shell.ends_with(7);
}

#[test]
fn in_a_pipeline_the_tool_gets_the_terminal_when_it_asks_and_cannot_leave_it_raw() {
    let workdir = Workdir::new("run-pipeline", &json!({}));
    workdir
        .install("tool", "echo Go on?; read answer; stty raw -echo; echo got $answer; kill -9 $$");
    let script = "driftgate run --stack $STACK -- tool | cat; echo Next?; read next; exit $next";
    let mut session = Session::start(&workdir, script);

    workdir.await_text("screen", "Go on?");
    session.type_in("yes\n");
    workdir.await_text("screen", "got yes");
    workdir.await_text("screen", "Next?");

    let modes = tcgetattr(&session.keyboard).unwrap().local_flags;
    assert!(modes.contains(LocalFlags::ICANON | LocalFlags::ECHO));
    session.type_in("7\n");
    session.shell.ends_with(7);
}

#[test]
fn a_run_in_the_background_leaves_the_terminal_to_the_shell_until_it_is_brought_forward() {
    let workdir = Workdir::new("run-background", &json!({}));
    workdir.install("tool", "read answer; exit $answer");
    let script =
        "set -m; driftgate run --stack $STACK -- tool & read line; echo shell got $line; fg";
    let mut session = Session::start(&workdir, script);

    workdir.await_text("screen", "The command waits for the terminal");
    session.type_in("first\n");
    workdir.await_text("screen", "shell got first");
    session.type_in("5\n");

    session.shell.ends_with(5);
}

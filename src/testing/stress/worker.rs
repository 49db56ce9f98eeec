//! Tests cases in another process, so that a driver that crashes or hangs costs one case.
//!
//! The worker reads its cases as JSON, and writes a line of JSON before each step. Whose step was
//! under way when it died or fell silent is to blame.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Case, Tester, Verdict};

/// Starts workers and watches them.
pub struct Supervisor {
    /// The command of a process that will [`serve`].
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// The longest that one step may take.
    pub timeout: Duration,
}

#[derive(Serialize, Deserialize)]
enum Message {
    /// A step begins, for this seed or for several.
    Step(Option<u64>),
    Done(Vec<Verdict>),
}

/// How a worker came to grief.
struct Loss {
    seed: Option<u64>,
    verdict: Verdict,
}

/// Does a worker's part.
pub fn serve(tester: &Tester) -> io::Result<()> {
    // A driver may have left a line of its own unfinished.
    let send = |message| writeln!(io::stdout(), "\n{}", serde_json::to_string(&message)?);
    let cases: Vec<Case> = serde_json::from_reader(io::stdin())?;
    let step = |seed| send(Message::Step(seed)).expect("the supervisor is listening");
    send(Message::Done(tester.test(&cases, &step)))
}

impl Supervisor {
    /// Gives a verdict on each case, in order.
    pub fn test(&self, cases: &[Case]) -> io::Result<Vec<Verdict>> {
        if cases.is_empty() {
            return Ok(Vec::new());
        }
        let Loss { seed, verdict } = match self.attempt(cases)? {
            Ok(verdicts) => return Ok(verdicts),
            Err(loss) => loss,
        };
        let culprit = cases.iter().position(|case| Some(case.seed) == seed || cases.len() == 1);
        if let Some(position) = culprit {
            let mut verdicts = self.test(&[&cases[..position], &cases[position + 1..]].concat())?;
            verdicts.insert(position, verdict);
            return Ok(verdicts);
        }
        let (first, second) = cases.split_at(cases.len() / 2);
        let mut verdicts = self.test(first)?;
        verdicts.extend(self.test(second)?);
        if !verdicts.iter().any(|it| matches!(it, Verdict::Failed(_))) {
            let (from, to) = (cases[0].seed, cases[cases.len() - 1].seed);
            eprintln!(
                "note: the driver died on seeds {from} to {to} together, but on neither half"
            );
        }
        Ok(verdicts)
    }

    fn attempt(&self, cases: &[Case]) -> io::Result<Result<Vec<Verdict>, Loss>> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut worker = command.spawn()?;
        let messages = listen(&mut worker);
        let mut input = worker.stdin.take().expect("it was piped");
        input.write_all(&serde_json::to_vec(cases)?)?;
        drop(input);
        let mut seed = None;
        let verdict = loop {
            match messages.recv_timeout(self.timeout) {
                Ok(Message::Step(next)) => seed = next,
                Ok(Message::Done(verdicts)) => return worker.wait().map(|_| Ok(verdicts)),
                Err(RecvTimeoutError::Disconnected) => {
                    break Verdict::failed("the process crashed", worker.wait()?.to_string());
                }
                Err(RecvTimeoutError::Timeout) => {
                    worker.kill().and_then(|()| worker.wait())?;
                    let details = format!("one step took over {:?}", self.timeout);
                    break Verdict::failed("the process hung", details);
                }
            }
        };
        Ok(Err(Loss { seed, verdict }))
    }
}

/// A worker's messages. Whatever else it prints is a driver's, and is passed on.
fn listen(worker: &mut Child) -> Receiver<Message> {
    let output = BufReader::new(worker.stdout.take().expect("it was piped"));
    let (sender, messages) = mpsc::channel();
    thread::spawn(move || {
        for line in output.split(b'\n').map_while(Result::ok).filter(|line| !line.is_empty()) {
            match serde_json::from_slice(&line) {
                Ok(message) => _ = sender.send(message),
                Err(_) => eprintln!("{}", String::from_utf8_lossy(&line)),
            }
        }
    });
    messages
}

//! `streamgauge doctor`: what is wrong with a running job.

use std::io::Write;
use std::process::ExitCode;

use streamgauge::monitor::Diagnosis;
use streamgauge::{Result, Timestamp};

use crate::control::{Target, print};

#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    target: Target,
    /// Print {"findings": [...], "limits": [...]}
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self) -> ExitCode {
        match self.examine() {
            Ok(is_healthy) => ExitCode::from(u8::from(!is_healthy)),
            Err(error) => {
                let _ = writeln!(std::io::stderr(), "error: cannot tell, since {error}");
                ExitCode::from(2)
            }
        }
    }

    fn examine(self) -> Result<bool> {
        let (client, job) = self.target.find()?;
        let _ =
            writeln!(std::io::stderr(), "watching {:?}, which can take half a minute", job.name);
        let diagnosis = client.diagnose(&job.id)?;
        let lines =
            if self.json { vec![serde_json::to_string(&diagnosis)?] } else { in_words(&diagnosis) };
        // The verdict is in the exit code, whether or not anyone reads on.
        let _ = lines.iter().try_for_each(|line| print(line));
        Ok(diagnosis.findings.is_empty())
    }
}

fn in_words(Diagnosis { findings, limits, .. }: &Diagnosis) -> Vec<String> {
    let mut lines = Vec::from_iter(findings.is_empty().then(|| "Nothing wrong was found.".into()));
    for (number, finding) in (1..).zip(findings) {
        let since = Timestamp::from(finding.since as i64 / 1000 * 1000);
        lines.extend([
            format!("{number}. {}, since {since}", finding.title()),
            format!("   {}", finding.evidence),
            format!("   {}", finding.advice),
        ]);
    }
    if !limits.is_empty() {
        lines.extend([String::new(), "What could not be seen:".into()]);
        lines.extend(limits.iter().map(|limit| format!("- {limit}")));
    }
    lines
}

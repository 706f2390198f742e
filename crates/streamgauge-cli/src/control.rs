//! The commands that call a running job: `list`, `savepoint`, `stop`, `cancel` and `report`.

use std::io::Write;
use std::path::PathBuf;

use streamgauge::monitor::{AfterSavepoint, Client, JobSummary};
use streamgauge::{Error, Result, Timestamp};

/// A token comes from the environment, since a command line is there for all to see.
pub fn connect(url: &str) -> Result<Client> {
    Ok(Client::new(url, std::env::var("STREAMGAUGE_TOKEN").ok().filter(|token| !token.is_empty()))?)
}

/// Names come from the server, and must not drive the terminal.
pub fn print(line: &str) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", line.replace(char::is_control, " "))?)
}

#[derive(clap::Args)]
pub struct List {
    /// Where the job serves its pages
    #[arg(default_value = "localhost:8081")]
    url: String,
}

impl List {
    pub fn run(self) -> Result<()> {
        connect(&self.url)?.jobs()?.iter().try_for_each(
            |JobSummary { id, name, state, started_ms, .. }| {
                print(&format!(
                    "{id}  {state:<12}  {}  {name}",
                    Timestamp::from(started_ms / 1000 * 1000)
                ))
            },
        )
    }
}

#[derive(clap::Args)]
pub struct Target {
    /// Where the job serves its pages: a URL, HOST:PORT, or a port of this machine
    ///
    /// The token of your own job on this machine is found for you. Give any other in
    /// STREAMGAUGE_TOKEN.
    pub url: String,
    /// The id or name of the job, where there are several
    #[arg(long)]
    pub job: Option<String>,
}

impl Target {
    pub fn find(&self) -> Result<(Client, JobSummary)> {
        let client = connect(&self.url)?;
        let job = client.job(self.job.as_deref())?;
        Ok((client, job))
    }

    pub fn cancel(self) -> Result<()> {
        let (client, job) = self.find()?;
        client.cancel(&job.id)?;
        Ok(writeln!(std::io::stderr(), "cancelling {:?}", job.name)?)
    }
}

#[derive(clap::Args)]
pub struct Savepoint {
    #[command(flatten)]
    target: Target,
    /// Where the job is to put it [default: its execution.checkpointing.savepoint-dir]
    folder: Option<String>,
}

impl Savepoint {
    pub fn run(self, after: AfterSavepoint) -> Result<()> {
        // The job would take a relative path to be below its own working folder.
        let absolute = |folder: String| match folder.contains(":/") {
            true => Ok(folder),
            false => std::path::absolute(folder).map(|path| path.display().to_string()),
        };
        let (folder, (client, job)) = (self.folder.map(absolute).transpose()?, self.target.find()?);
        print(&client.savepoint(&job.id, folder.as_deref(), after)?)
    }
}

#[derive(clap::Args)]
pub struct Stop {
    #[command(flatten)]
    savepoint: Savepoint,
    /// End the input first, so that all windows fire; the job cannot go on afterwards
    #[arg(long)]
    drain: bool,
}

impl Stop {
    pub fn run(self) -> Result<()> {
        self.savepoint.run(if self.drain {
            AfterSavepoint::Finish
        } else {
            AfterSavepoint::Suspend
        })
    }
}

#[derive(clap::Args)]
pub struct Report {
    /// Where the job serves its pages
    url: String,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let report = connect(&self.url)?.report()?;
        std::fs::write(&self.output, report)
            .map_err(|error| Error::from(error).context(self.output.display().to_string()))
    }
}

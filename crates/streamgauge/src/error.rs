//! Errors of user code and of jobs.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use streamgauge_metrics::ConfigError;
use streamgauge_metrics::accumulators::Accumulators;

type Boxed = Box<dyn std::error::Error + Send + Sync>;

/// The result of user code. `?` accepts any error in it.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error, or a message. It prints with its causes, so a `main` that returns it fails readably.
pub struct Error(Box<Boxed>);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

impl Error {
    /// Puts `context`, such as a file's name, before the message.
    pub fn context(self, context: impl fmt::Display + Send + Sync + 'static) -> Self {
        /// The context is put into words only when the error is, which a skipped one seldom is.
        #[derive(thiserror::Error)]
        #[error("{0}")]
        struct Context(Box<dyn fmt::Display + Send + Sync>, #[source] Boxed);

        impl fmt::Debug for Context {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        Context(Box::new(context), *self.0).into()
    }

    /// An error that no restart would mend, so the job fails at once.
    pub fn refusal(why: impl fmt::Display) -> Self {
        Refusal(why.to_string()).into()
    }

    pub(crate) fn is_refusal(&self) -> bool {
        self.downcast_ref::<Refusal>().is_some()
    }

    /// The error of type `E`, if this is one or was caused by one.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.chain().find_map(|error| error.downcast_ref())
    }

    /// Turns a panic into an error.
    pub(crate) fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Self::of_panic(panic)))
    }

    fn of_panic(panic: Box<dyn Any + Send>) -> Self {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        match formatted.or_else(|| panic.downcast_ref::<&str>().copied()) {
            Some(message) => format!("panicked: {message}").into(),
            None => "panicked".into(),
        }
    }

    fn chain(&self) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
        std::iter::successors(Some(&**self.0 as &dyn std::error::Error), |&error| error.source())
    }
}

impl<E: Into<Boxed>> From<E> for Error {
    fn from(error: E) -> Self {
        Self(Box::new(error.into()))
    }
}

impl From<Error> for Box<dyn std::error::Error> {
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        for message in self.chain().map(ToString::to_string) {
            // Many errors repeat their cause in their own message.
            if !text.ends_with(&message) {
                text.extend([if text.is_empty() { "" } else { ": " }, &message]);
            }
        }
        f.write_str(&text)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why a job did not start, or did not finish.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// A setting or flag cannot be used. Nothing ran.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The streams cannot run as they were put together. Nothing ran.
    #[error("{0}")]
    Plan(String),
    /// The system refused the job a thread or a file.
    #[error("{0}")]
    System(Error),
    /// The checkpoints' folder is in use or cannot be read, or what it holds does not fit the job.
    /// Nothing ran.
    #[error("{0}")]
    Recovery(Error),
    /// An operator returned an error or panicked.
    #[error("operator {operator:?} failed in subtask {subtask}: {cause}")]
    Failed {
        /// The operator's name, or else `Checkpoints`, or `Cluster` for a process that is lost or refused.
        operator: String,
        /// The index of its subtask, from 0.
        subtask: usize,
        /// The error, or the message of the panic.
        cause: Error,
        /// What the accumulators held when the job stopped.
        accumulators: Accumulators,
    },
}

impl JobError {
    /// What the accumulators held when the job failed, if it got as far as running.
    pub fn accumulators(&self) -> Option<&Accumulators> {
        match self {
            Self::Failed { accumulators, .. } => Some(accumulators),
            _ => None,
        }
    }
}

impl fmt::Debug for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

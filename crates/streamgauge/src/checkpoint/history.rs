//! Which checkpoint a job starts from, the first time and after each failure.

use std::sync::Arc;

use super::archive::{Archive, Place};
use super::format::Metadata;
use super::restore::gap;
use super::{Recovery, Restored};
use crate::plan::Graph;
use crate::runtime::Job;
use crate::{Error, Result};

pub(crate) struct History {
    pub(super) archive: Option<Archive>,
    /// The savepoint that the settings name, or that the latest checkpoint descends from.
    pub(super) origin: Option<String>,
    /// What to start from unless the archive has something newer.
    savepoint: Option<Place>,
    /// Whether the latest checkpoint is of a job that had come to its end.
    pub(super) has_ended: bool,
    last_id: u64,
}

impl History {
    pub(crate) fn open(recovery: &Recovery) -> Result<Self> {
        let archive = recovery
            .checkpoints
            .as_ref()
            .map(|schedule| Archive::open(&schedule.folder))
            .transpose()?;
        let last_id =
            archive.as_ref().map(Archive::ids).transpose()?.and_then(|ids| ids.first().copied());
        archive.iter().filter(|_| recovery.fresh).try_for_each(|archive| archive.prune(0))?;
        Ok(Self {
            archive,
            origin: recovery.start.as_ref().map(ToString::to_string),
            savepoint: recovery.start.as_ref().map(Place::at).transpose()?,
            has_ended: false,
            last_id: last_id.unwrap_or(0),
        })
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// A job that is started again with the same savepoint goes on from its own checkpoints.
    fn choose(&self) -> Result<Option<(Place, Metadata)>> {
        let latest = self.archive.as_ref().map(Archive::latest).transpose();
        let Some(savepoint) = &self.savepoint else { return Ok(latest?.flatten()) };
        // Naming an older checkpoint is the way past a damaged one.
        let latest =
            latest.or_else(|error| if error.is_refusal() { Ok(None) } else { Err(error) })?;
        if let Some(latest) = latest.flatten().filter(|(_, latest)| latest.origin == self.origin) {
            return Ok(Some(latest));
        }
        let nothing = || {
            Error::refusal(format_args!(
                "there is no savepoint or checkpoint at {}",
                savepoint.location
            ))
        };
        Ok(Some((savepoint.clone(), savepoint.metadata()?.ok_or_else(nothing)?)))
    }

    /// Has the job's next attempt start from the latest state, if there is any.
    pub(crate) fn restore(&mut self, job: &Job, graph: &Graph) -> Result<()> {
        job.liaison.begin_attempt();
        let Some((place, metadata)) = self.choose()? else { return Ok(()) };
        let (location, id) = (place.location.to_string(), metadata.id);
        let is_named = self.origin.as_ref() == Some(&location);
        let mut sources = metadata
            .operators
            .iter()
            .filter(|operator| operator.is_source && !operator.has_ended());
        if let Some(source) =
            sources.find(|source| source.subtasks.iter().all(|subtask| subtask.lists.is_empty()))
            && !(metadata.is_last || is_named || job.settings.recovery.allows_gaps)
        {
            return Err(Error::refusal(format_args!(
                "cannot resume from {location}: {}",
                gap(&source.name)
            )));
        }
        self.origin = self.origin.take().or(metadata.origin.clone());
        (self.has_ended, self.last_id) = (metadata.has_ended(), self.last_id.max(id));
        let restored = Restored::new(place, metadata, graph, &job.settings)?;
        self.has_ended &= restored.operators.iter().all(Option::is_some);
        match self.has_ended {
            true => tracing::info!(
                "the job has finished already, as {location} shows; --fresh starts it over"
            ),
            false => tracing::info!("resuming from {location}"),
        }
        *job.liaison.restored.lock() = Some(Arc::new(restored));
        job.stats.note_restore(id, location, is_named);
        Ok(())
    }

    /// Leaves a sign of an attempt for followers to find, and says where it starts from.
    pub(crate) fn show_followers(&self, job: &Job, attempt: u64) -> Result<Option<String>> {
        let mut shared = self.archive.iter().filter(|_| job.settings.cluster.size() > 1);
        shared.try_for_each(|archive| archive.leave_sign(attempt))?;
        Ok(job.liaison.restored.lock().as_ref().map(|restored| restored.place.location.to_string()))
    }

    /// Why a restart would lose input, if it would and that is not allowed.
    pub(crate) fn gap(job: &Job) -> Option<String> {
        job.liaison
            .forgetful_source
            .lock()
            .as_deref()
            .filter(|_| !job.settings.recovery.allows_gaps)
            .map(gap)
    }

    pub(super) fn published(&mut self, place: Place, metadata: &Metadata, recovery: &Recovery) {
        self.has_ended = metadata.has_ended();
        match self.archive.as_ref().zip(recovery.checkpoints.as_ref()) {
            Some((archive, schedule)) => {
                archive
                    .prune(schedule.retained)
                    .unwrap_or_else(|error| tracing::warn!("old checkpoints remain: {error}"));
            }
            None => self.savepoint = Some(place),
        }
    }
}

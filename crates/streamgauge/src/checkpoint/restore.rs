//! Matches what a checkpoint holds to the operators of a plan.

use std::fmt::Display;

use super::archive::Place;
use super::format::{Metadata, SavedOperator};
use super::settings::{ALLOW_GAPS, IGNORE_UNCLAIMED};
use crate::plan::Graph;
use crate::settings::{MAX_PARALLELISM, Settings};
use crate::{Error, Result};

pub(super) fn gap(source: &str) -> String {
    format!(
        "{source:?} cannot read again what it read after the last checkpoint; to go on without that, set {ALLOW_GAPS}: true"
    )
}

pub(crate) struct Restored {
    pub(crate) place: Place,
    /// By the index of the operator that it is for.
    pub(super) operators: Vec<Option<SavedOperator>>,
    ignores_unclaimed: bool,
}

/// It leaves out parallelism and chaining, which may change from run to run.
pub(crate) fn plan_hash(graph: &Graph) -> String {
    let describe = |operator: &crate::plan::Placed| {
        let inputs =
            Vec::from_iter(operator.node.inputs.iter().map(|input| (input.node, input.outlet)));
        serde_json::json!([operator.name, operator.node.uid, inputs]).to_string()
    };
    let text: String = graph.operators.iter().map(describe).collect();
    format!("{:032x}", murmur3::murmur3_x64_128_of_slice(text.as_bytes(), 0))
}

impl Restored {
    pub(super) fn new(
        place: Place,
        metadata: Metadata,
        graph: &Graph,
        settings: &Settings,
    ) -> Result<Self> {
        let Metadata { plan, key_groups, operators: saved, .. } = metadata;
        let (ignores_unclaimed, same_plan) =
            (settings.recovery.ignores_unclaimed, plan == plan_hash(graph));
        let mut restored = Self {
            place,
            operators: graph.operators.iter().map(|_| None).collect(),
            ignores_unclaimed,
        };
        if key_groups != settings.key_groups {
            let location = &restored.place.location;
            return Err(Error::refusal(format_args!(
                "{location} has {key_groups} key groups; set {MAX_PARALLELISM} to that"
            )));
        }
        for (index, operator) in saved.into_iter().enumerate() {
            let owner = match &operator.uid {
                Some(_) => graph.operators.iter().position(|known| known.node.uid == operator.uid),
                None => same_plan.then_some(index),
            };
            match (owner, &operator.uid) {
                (Some(owner), _) => restored.operators[owner] = Some(operator),
                _ if !operator.has_state() => {}
                (None, Some(uid)) => restored.unclaimed(format_args!(
                    "the state of {:?}, and no operator has its uid {uid:?}",
                    operator.name
                ))?,
                (None, None) => restored.unclaimed(format_args!(
                    "the state of {:?}, which had no uid, and the job's operators have changed",
                    operator.name
                ))?,
            }
        }
        Ok(restored)
    }

    /// The verdict on saved state that nothing asks for.
    pub(crate) fn unclaimed(&self, what: impl Display) -> Result<()> {
        let holds = format!("{} holds {what}", self.place.location);
        if !self.ignores_unclaimed {
            return Err(Error::refusal(format_args!(
                "{holds}; to drop it, set {}: true",
                IGNORE_UNCLAIMED[0]
            )));
        }
        tracing::warn!("{holds}; it is dropped");
        Ok(())
    }

    /// Names the state and the checkpoint before the reason why it cannot be read.
    pub(crate) fn misfit(&self, what: impl Display, why: impl Display) -> Error {
        Error::refusal(format_args!("cannot restore {what} from {}: {why}", self.place.location))
    }
}

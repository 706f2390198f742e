//! Diagnosis, on running jobs.

mod cases;
pub mod subjects;
mod suite;

//! The command line that every job understands.

use std::path::PathBuf;

use streamgauge_metrics::config::closest;
use streamgauge_metrics::{Config, ConfigError};

use super::parameters::flags;
use crate::Parameters;
use crate::checkpoint::FRESH;
use crate::settings::{MOST_SUBTASKS, PARALLELISM};

pub(super) const HELP: &str = "\
Options:
  -p, --parallelism N   subtasks of each operator [default: the number of cores]
      --config FILE     Flink's flink-conf.yaml or config.yaml
  -D KEY=VALUE          one setting, over those of the file
      --summary FILE    write the job's state and accumulators there, as JSON
      --report FILE     write its web pages there when it ends, as one HTML file
      --fresh           start over, and not from the last checkpoint
      --params FILE     job parameters, from a .properties file
      --NAME VALUE      one job parameter, over those of the file";

/// How to run a job, for a program that reads its command line itself.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct LaunchOptions {
    /// `--parallelism`, which overrides the configuration.
    pub parallelism: Option<usize>,
    /// `--config`.
    pub config: Option<PathBuf>,
    /// Each `-D key=value`, which overrides the file.
    pub definitions: Vec<String>,
    /// `--summary`.
    pub summary: Option<PathBuf>,
    /// `--report`.
    pub report: Option<PathBuf>,
    /// `--fresh`.
    pub fresh: bool,
    /// `--params`, and every other flag.
    pub parameters: Parameters,
}

impl LaunchOptions {
    /// Reads the arguments that follow the program's name.
    pub fn parse(args: impl IntoIterator<Item: Into<String>>) -> Result<Self, ConfigError> {
        let (mut options, mut from_file, mut others) = (Self::default(), None, Vec::new());
        for (name, value) in flags(args)? {
            let flag = format!("{}{name}", if name.len() == 1 { "-" } else { "--" });
            let given = value.clone().ok_or_else(|| ConfigError::new(&flag, "it needs a value"));
            match name.as_str() {
                "p" | "parallelism" => {
                    let text = given?;
                    let wrong =
                        |_| ConfigError::new(&flag, format_args!("{text:?} is not a count"));
                    options.parallelism = Some(text.parse().map_err(wrong)?);
                }
                "config" => options.config = Some(given?.into()),
                "D" => options.definitions.push(given?),
                "summary" => options.summary = Some(given?.into()),
                "report" => options.report = Some(given?.into()),
                "fresh" => {
                    let wrong = |_| ConfigError::new(&flag, "it takes no value");
                    options.fresh = value.map_or(Ok(true), |value| value.parse().map_err(wrong))?;
                }
                "params" => from_file = Some(Parameters::from_properties_file(given?)?),
                _ => {
                    if let Some(meant) = closest(&name, ["parallelism", "config", "summary"]) {
                        tracing::warn!(
                            "{flag} is taken as a job parameter; did you mean --{meant}?"
                        );
                    }
                    others.push((name, value.unwrap_or("true".into())));
                }
            }
        }
        let from_file = from_file.iter().flat_map(Parameters::iter);
        let from_flags = others.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        options.parameters = from_file.chain(from_flags).collect();
        Ok(options)
    }

    pub(super) fn read_config(&self) -> Result<Config, ConfigError> {
        let mut config = self.config.as_ref().map_or(Ok(Config::default()), Config::from_file)?;
        for definition in &self.definitions {
            config.define(definition)?;
        }
        if let Some(parallelism) = self.parallelism {
            if !(1..=MOST_SUBTASKS).contains(&parallelism) {
                let problem = format_args!("expected 1 to {MOST_SUBTASKS}, not {parallelism}");
                return Err(ConfigError::new("--parallelism", problem));
            }
            config.set(PARALLELISM, parallelism);
        }
        if self.fresh {
            config.set(FRESH, true);
        }
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<LaunchOptions, ConfigError> {
        LaunchOptions::parse(line.split(' '))
    }

    #[test]
    fn tells_its_own_flags_from_the_jobs() {
        let options =
            parse("-p4 -port 99 -Da=b=c --dry -D d=e --low -1.5 --input=- --out -").unwrap();
        assert_eq!(options.parallelism, Some(4));
        assert_eq!(options.definitions, ["a=b=c", "d=e"]);
        assert_eq!(
            Vec::from_iter(options.parameters.iter()),
            [("dry", "true"), ("input", "-"), ("low", "-1.5"), ("out", "-"), ("port", "99")]
        );
    }

    #[test]
    fn names_the_flag_that_is_wrong() {
        let error =
            |line| parse(line).and_then(|options| options.read_config()).unwrap_err().to_string();
        assert_eq!(error("--config"), "--config: it needs a value");
        assert_eq!(error("-p many"), "-p: \"many\" is not a count");
        assert_eq!(error("-p 0"), "--parallelism: expected 1 to 512, not 0");
        assert_eq!(error("stray"), "\"stray\": expected a flag, as in --name value");
    }
}

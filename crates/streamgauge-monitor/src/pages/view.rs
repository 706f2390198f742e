//! The views, and their URLs. Those are relative, so that a proxy may serve them below any path.

use crate::http::Request;
use crate::plan::Plan;

#[derive(Clone, PartialEq)]
pub(super) enum View {
    Overview,
    Operator(usize),
    Metrics(Choice),
    Alerts,
    Latency,
    Accumulators,
    Checkpoints,
    Failures,
    Configuration,
}

/// What a page of metrics shows.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Choice {
    /// Without one, it has the metrics of the whole job.
    pub(super) operator: Option<usize>,
    pub(super) query: String,
    /// The keys of those that are charted.
    pub(super) shown: Vec<String>,
}

/// How far back charts reach.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Range(usize);

/// In a URL, in words, and in minutes.
const RANGES: [(&str, &str, u64); 5] = [
    ("1m", "1 min", 1),
    ("15m", "15 min", 15),
    ("1h", "1 h", 60),
    ("1d", "1 day", 1440),
    ("all", "All", u64::MAX),
];

impl Range {
    const USUAL: Self = Self(1);
    pub(super) const ALL: Self = Self(RANGES.len() - 1);

    pub(super) fn each() -> impl Iterator<Item = Self> {
        (0..RANGES.len()).map(Self)
    }

    pub(super) fn of(request: &Request) -> Self {
        let key = request.parameter("range");
        Self::each().find(|range| range.key() == key.as_deref()).unwrap_or(Self::USUAL)
    }

    /// The usual one needs none.
    pub(super) fn key(self) -> Option<&'static str> {
        (self != Self::USUAL).then_some(RANGES[self.0].0)
    }

    pub(super) fn title(self) -> &'static str {
        RANGES[self.0].1
    }

    pub(super) fn millis(self) -> u64 {
        RANGES[self.0].2.saturating_mul(60_000)
    }
}

impl View {
    pub(super) const PATHS: [&str; 9] = [
        "",
        "operator",
        "metrics",
        "alerts",
        "latency",
        "accumulators",
        "checkpoints",
        "failures",
        "configuration",
    ];

    pub(super) fn tabs() -> Vec<Self> {
        use View::*;
        vec![
            Overview,
            Self::metrics_of(None),
            Alerts,
            Latency,
            Accumulators,
            Checkpoints,
            Failures,
            Configuration,
        ]
    }

    pub(super) fn metrics_of(operator: Option<usize>) -> Self {
        Self::Metrics(Choice { operator, ..Choice::default() })
    }

    pub(super) fn of(plan: &Plan, request: &Request) -> Option<Self> {
        let operator = |id: &str| plan.operators.iter().position(|operator| operator.id == id);
        match request.path.first().map_or("", String::as_str) {
            "operator" => operator(&request.parameter("id")?).map(Self::Operator),
            "metrics" => Some(Self::Metrics(Choice {
                operator: request
                    .parameter("id")
                    .map_or(Some(None), |id| operator(&id).map(Some))?,
                query: request.parameter("q").unwrap_or_default().into(),
                shown: request.parameters("show").map(String::from).collect(),
            })),
            path => Self::tabs().into_iter().find(|tab| tab.path() == path),
        }
    }

    pub(super) fn title(&self) -> &'static str {
        match self {
            Self::Overview => "Overview",
            Self::Operator(_) => "Subtasks",
            Self::Metrics(_) => "Metrics",
            Self::Alerts => "Alerts",
            Self::Latency => "Latency",
            Self::Accumulators => "Accumulators",
            Self::Checkpoints => "Checkpoints",
            Self::Failures => "Failures",
            Self::Configuration => "Configuration",
        }
    }

    fn path(&self) -> String {
        match self {
            Self::Overview => String::new(),
            Self::Operator(_) => "operator".into(),
            other => other.title().to_lowercase(),
        }
    }

    pub(super) fn operator(&self) -> Option<usize> {
        match self {
            Self::Operator(operator) => Some(*operator),
            Self::Metrics(choice) => choice.operator,
            _ => None,
        }
    }

    /// The tab of the header that it is found under.
    pub(super) fn tab(&self) -> Self {
        match self {
            _ if self.operator().is_some() => Self::Overview,
            Self::Metrics(_) => Self::metrics_of(None),
            other => other.clone(),
        }
    }

    pub(super) fn has_charts(&self) -> bool {
        !matches!(self, Self::Alerts | Self::Failures | Self::Configuration)
    }

    pub(super) fn parameters(&self, plan: &Plan, range: Range) -> Vec<(&'static str, String)> {
        let mut all = Vec::from_iter(
            self.operator().map(|operator| ("id", plan.operators[operator].id.clone())),
        );
        if let Self::Metrics(Choice { query, shown, .. }) = self {
            all.extend((!query.is_empty()).then(|| ("q", query.clone())));
            all.extend(shown.iter().map(|key| ("show", key.clone())));
        }
        all.extend(range.key().map(|key| ("range", key.into())));
        all
    }

    pub(super) fn url(&self, plan: &Plan, range: Range) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.parameters(plan, range))
            .finish();
        format!("./{}{}{query}", self.path(), if query.is_empty() { "" } else { "?" })
    }

    /// Its id within a report.
    pub(super) fn anchor(&self) -> String {
        let title = self.title().to_lowercase();
        self.operator().map_or(title.clone(), |operator| format!("{title}-{operator}"))
    }
}

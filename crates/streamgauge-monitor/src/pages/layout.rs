//! Where the job's graph has its boxes and arrows. A job's shape never changes, so this is done once.

use std::collections::BTreeSet;

use dagre::graph::{Graph, GraphOptions};
use dagre::layout::types::LabelPos;
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};

use crate::plan::Plan;

/// These agree with the style sheet.
pub(super) const WIDTH: f64 = 280.0;
const HEAD: f64 = 42.0;
const ROW: f64 = 26.0;
pub(super) const MOST_ROWS: usize = 12;
/// A graph with more tasks in a row runs down the page, not across it.
const MOST_ACROSS: usize = 4;
const MARGIN: f64 = 8.0;

pub(super) type Point = (f64, f64);

pub(crate) struct Layout {
    pub(super) size: Point,
    /// The corner and the height of each task's box.
    pub(super) boxes: Vec<(Point, f64)>,
    pub(super) arrows: Vec<Arrow>,
}

/// All the edges between two tasks.
pub(super) struct Arrow {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) points: Vec<Point>,
    pub(super) label: Point,
}

impl Layout {
    pub(super) fn of(plan: &Plan) -> Self {
        let mut graph =
            Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
        let (mut depths, mut edges) = (Vec::<usize>::new(), BTreeSet::new());
        for (index, task) in plan.tasks.iter().enumerate() {
            let height = HEAD + ROW * task.operators.len().min(MOST_ROWS) as f64;
            graph.set_node(
                index.to_string(),
                Some(NodeLabel { width: WIDTH, height, ..NodeLabel::default() }),
            );
            depths.push(1 + task.inputs.iter().map(|&(from, _)| depths[from]).max().unwrap_or(0));
            edges.extend(task.inputs.iter().map(|&(from, _)| (from, index)));
        }
        for (from, to) in &edges {
            let label = EdgeLabel {
                width: 76.0,
                height: 32.0,
                labelpos: LabelPos::Center,
                ..EdgeLabel::default()
            };
            graph.set_edge(from.to_string(), to.to_string(), Some(label), None);
        }
        let is_short = depths.iter().all(|&depth| depth <= MOST_ACROSS);
        let options = LayoutOptions {
            rankdir: if is_short { RankDir::LR } else { RankDir::TB },
            nodesep: 24.0,
            ranksep: 44.0,
            marginx: MARGIN,
            marginy: MARGIN,
            ..LayoutOptions::default()
        };
        dagre::layout(&mut graph, Some(options));

        let boxes = Vec::from_iter((0..plan.tasks.len()).filter_map(|index| {
            let node = graph.node(&index.to_string())?;
            Some(((node.x? - WIDTH / 2.0, node.y? - node.height / 2.0), node.height))
        }));
        let arrows = Vec::from_iter(edges.into_iter().filter_map(|(from, to)| {
            let edge = graph.edge(&from.to_string(), &to.to_string(), None)?;
            let points = edge.points.iter().map(|point| (point.x, point.y)).collect();
            Some(Arrow { from, to, points, label: edge.x.zip(edge.y)? })
        }));
        let corners = boxes.iter().map(|&((x, y), height)| (x + WIDTH, y + height));
        let far =
            corners.chain(arrows.iter().map(|arrow| (arrow.label.0 + 40.0, arrow.label.1 + 16.0)));
        let size = far.fold((0.0, 0.0), |size: Point, (x, y)| {
            (size.0.max(x + MARGIN), size.1.max(y + MARGIN))
        });
        Self { size, boxes, arrows }
    }
}

//! `graphrun graph`.

use std::collections::HashMap;

use anyhow::Result;
use graphrun_graph::State;
use petgraph::dot::{Config, Dot};
use petgraph::graph::DiGraph;
use petgraph::visit::EdgeRef;
use serde_json::json;

use super::output::{say, say_json};
use super::selection::Selection;
use crate::input::Exit;

/// Prints the graph of targets in Graphviz's DOT language
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun graph --nodes | dot -Tsvg > graph.svg")]
pub struct GraphArgs {
    /// Also draws each target's nodes, as far as they are known without running anything
    #[arg(long)]
    nodes: bool,

    #[command(flatten)]
    pub selection: Selection,
}

struct DrawnNode {
    label: String,
    kind: &'static str,
    state: Option<State>,
}

impl GraphArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let graph = self.draw()?;
        if json {
            let nodes: Vec<_> = graph.node_weights().map(|DrawnNode { label, kind, state }| json!({ "name": label, "kind": kind, "state": state })).collect();
            let ends = graph.edge_references().map(|edge| [edge.source(), edge.target()]);
            let edges = Vec::from_iter(ends.map(|ends| ends.map(|end| end.index())));
            return say_json(&json!({ "nodes": nodes, "edges": edges })).map(|()| Exit::Done);
        }
        let labelled = graph.map(|_, shape| format!("{}\n{}", shape.kind, shape.label), |_, ()| "");
        let style = |_, (index, _)| match graph[index] {
            DrawnNode { state: None, .. } => "shape = folder".into(),
            DrawnNode { state: Some(State::WouldRun), .. } => "shape = box, style = dashed".into(),
            DrawnNode { .. } => "shape = box".to_owned(),
        };
        let plain = |_, _| String::new();
        let dot = Dot::with_attr_getters(&labelled, &[Config::EdgeNoLabel], &plain, &style);
        say(dot.to_string().trim_end())?;
        Ok(Exit::Done)
    }

    fn draw(&self) -> Result<DiGraph<DrawnNode, ()>> {
        let targets = self.selection.wanted()?;
        let mut graph = DiGraph::new();
        let mut folders = HashMap::new();
        for target in &targets {
            let shape = DrawnNode {
                label: format!("results/{}", target.name),
                kind: target.recipe.kind(),
                state: None,
            };
            folders.insert(target.name.as_str(), graph.add_node(shape));
        }
        for target in &targets {
            for (need, _) in &target.needs {
                graph.update_edge(folders[need.as_str()], folders[target.name.as_str()], ());
            }
        }
        for target in
            self.nodes.then(|| self.selection.dry_run()).transpose()?.unwrap_or_default().targets
        {
            let Some((history, &folder)) =
                target.history.as_ref().zip(folders.get(target.name.as_str()))
            else {
                continue;
            };
            let inner = history.graph();
            let shapes = inner.node_weights().map(|visit| DrawnNode {
                label: visit.name.clone(),
                kind: visit.kind.name(),
                state: Some(visit.state),
            });
            let added: Vec<_> = shapes.map(|shape| graph.add_node(shape)).collect();
            let edges = inner
                .edge_references()
                .map(|edge| (added[edge.source().index()], added[edge.target().index()]));
            for (from, to) in edges.chain(
                inner.externals(petgraph::Outgoing).map(|last| (added[last.index()], folder)),
            ) {
                graph.add_edge(from, to, ());
            }
        }
        Ok(graph)
    }
}

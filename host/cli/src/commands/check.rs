use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use weir_engine::{CheckedRoute, Report};
use weir_manifest::{NodeSettings, Plan, SourcePlan};
use weir_model::{Error, Result};

use crate::{
    assemble::{self, Plugins},
    console, manifests,
    subject::State,
    workbench::Workbench,
};

/// Find what would keep a pipeline from running, without writing anything
#[derive(clap::Args)]
pub(crate) struct Check {
    /// A manifest, or a folder of them, with its node.yaml
    #[arg(value_name = "FILE|DIR")]
    path: PathBuf,
    /// Also check the servers: their settings, grants, keys and types
    #[arg(long)]
    connect: bool,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: State,
}

/// A file, and what checking it came to.
type Finding = (PathBuf, Result<Report>);

impl Check {
    pub(crate) async fn execute(&self) -> Result<u8> {
        let settings = manifests::settings(&self.path).filter(|_| self.path.is_dir());
        let node = settings.map(|path| {
            let finding = NodeSettings::load(Some(&path)).map(|_| Report::default());
            (path, finding)
        });
        // A node may have all its pipelines from the API.
        let list = if node.is_some() { manifests::find } else { manifests::list };
        let manifests = match list(&self.path) {
            Ok(paths) => self.check_all(paths).await,
            Err(error) => vec![(self.path.clone(), Err(error))],
        };
        let mut errors = node.iter().chain(&manifests).filter_map(|(_, it)| it.as_ref().err());
        let code = errors.next().map_or(0, console::exit_code);
        if self.json {
            let node = node.as_ref().map(to_json);
            let manifests = Vec::from_iter(manifests.iter().map(to_json));
            let findings = json!({ "ok": code == 0, "node": node, "manifests": manifests });
            console::print(format_args!("{findings:#}"));
        } else {
            let caveat = if self.connect {
                ""
            } else {
                "; `--connect` also checks the source and the target"
            };
            node.iter().for_each(|finding| show(finding, ""));
            manifests.iter().for_each(|finding| show(finding, caveat));
        }
        Ok(code)
    }

    async fn check_all(&self, paths: Vec<PathBuf>) -> Vec<Finding> {
        let (plugins, mut plans, mut findings) = (Plugins::default(), Vec::new(), Vec::new());
        for path in paths {
            let complete = |error| console::with_commands(error, &path);
            let report = self.check(&path, &plugins, &mut plans).await.map_err(complete);
            let report = report.map(|it| Report {
                warnings: it.warnings.into_iter().map(complete).collect(),
                ..it
            });
            findings.push((path, report));
        }
        findings
    }

    async fn check(
        &self,
        path: &Path,
        plugins: &Plugins,
        earlier: &mut Vec<Plan>,
    ) -> Result<Report> {
        let plan = weir_manifest::load(path)?;
        manifests::refuse_twin(&plan, earlier)?;
        earlier.push(plan.clone());
        let mut report = self.check_plan(&plan, plugins, path).await?;
        report.warnings.extend(Workbench::stale_builds_of(&plan));
        Ok(report)
    }

    async fn check_plan(&self, plan: &Plan, plugins: &Plugins, path: &Path) -> Result<Report> {
        let logics = plugins.inward_logics(plan).await?;
        if self.connect {
            return assemble::check(
                plan,
                &logics,
                &assemble::Keeping::in_state(&self.state.folder(path)),
            )
            .await;
        }
        assemble::check_properties(plan)?;
        if !matches!(plan.source.value, SourcePlan::File(_))
            || assemble::reads_a_pipe(&plan.source.value)
        {
            return Ok(Report::default());
        }
        let (source, mut report) = (assemble::source(&plan.source.value), Report::default());
        for (branch, logic) in plan.branches.iter().zip(&logics) {
            let own =
                match weir_engine::check(plan, &branch.checkpoint, &*source, logic, None).await {
                    // The fault is in the data, which need not be in place yet.
                    Err(error) if error.place.is_none() => {
                        Report { warnings: vec![error.at(&plan.source.place)], ..Report::default() }
                    }
                    checked => checked?,
                };
            report.absorb(own, branch);
        }
        Ok(report)
    }
}

fn show((path, finding): &Finding, caveat: &str) {
    let report = match finding {
        Ok(report) => report,
        Err(error) => return console::report(error),
    };
    report.warnings.iter().for_each(console::warn);
    console::print(format_args!("{}: ok{caveat}", path.display()));
    for CheckedRoute { loader, route, schema } in &report.routes {
        let key: Vec<_> =
            schema.key.iter().map(|&index| schema.columns[index].name.as_str()).collect();
        let key =
            if key.is_empty() { "no key".to_owned() } else { format!("key {}", key.join(", ")) };
        console::print(format_args!(
            "  {}{} → {} ({key})",
            console::prefix(loader.as_deref()),
            route.source,
            route.target
        ));
    }
}

fn to_json((path, finding): &Finding) -> Value {
    let problem = |error: &Error| json!(weir_cluster::Problem::from(error));
    json!({
        "file": path.to_string_lossy(),
        "errors": Value::from_iter(finding.as_ref().err().map(problem)),
        "warnings": Value::from_iter(finding.iter().flat_map(|report| &report.warnings).map(problem)),
        "tables": Value::from_iter(finding.iter().flat_map(|report| &report.routes).map(weir_manager::findings::table)),
    })
}

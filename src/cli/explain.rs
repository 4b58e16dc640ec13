//! `driftgate explain`

use std::fmt::Write as _;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::output::Format;
use super::progress::during;
use super::render::BOLD;
use super::{Cluster, log_text};
use crate::api::{Identity, short_username};
use crate::client::explain::{Explanation, explain};
use crate::drift::state_file;
use crate::object::printable;

#[derive(Args)]
pub struct Options {
    /// The object, as KIND/NAMESPACE/NAME, or KIND/NAME if it has no namespace
    object: String,
    /// Say what this user may do, and not what you may. Nobody is impersonated
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group that the user is in
    #[arg(long, value_name = "GROUP", requires = "user")]
    as_group: Vec<String>,
    /// The tool's state, which says where the object is declared. A Helm release needs none
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// The output format
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(cluster: &Cluster, options: &Options) -> Result<()> {
    let state = options.state.as_deref().map(state_file::read).transpose()?;
    let api = cluster.connect().await?;
    let who = match &options.user {
        Some(user) => Identity::with_usual_groups(user, &options.as_group),
        None => api.who_am_i().await?,
    };
    let state = state.as_ref();
    let explanation = during(
        "Reading the ledgers",
        Box::pin(explain(&api, &cluster.ledger_namespace, &options.object, &who, state)),
    )
    .await?;
    options.output.print(&explanation, || render(&explanation))
}

fn render(Explanation { object, owners, unguarded, changes, user, .. }: &Explanation) -> String {
    let mut text = String::new();
    let mut section = |heading: String, lines: &[String]| {
        let _ = writeln!(text, "{BOLD}{}{BOLD:#}", printable(&heading));
        text.extend(lines.iter().flat_map(|line| ["  ".into(), printable(line), "\n".into()]));
    };
    if let Some(why) = unguarded {
        section(format!("{object} is not guarded."), std::slice::from_ref(why));
    }
    for owner in owners {
        let declared = owner.declared_in.as_ref().map(|it| format!("It is declared in {it}."));
        let declared = declared.unwrap_or_else(|| {
            "To see where it is declared, pass a state that holds it with --state.".to_owned()
        });
        section(
            format!("{object} belongs to stack {}, in {} mode.", owner.stack, owner.mode),
            &[owner.why.clone(), declared],
        );
        section(format!("{}:", short_username(user)), &owner.may.reasons);
    }
    if !changes.is_empty() {
        section("Its last changes:".to_owned(), &[]);
        text.extend(changes.iter().map(log_text::renderer(false, owners.len() != 1)));
    }
    text
}

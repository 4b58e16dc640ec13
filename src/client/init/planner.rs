//! Decides which sets and stacks a cluster needs. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools as _;

use super::deployers::{Basis, Deployers};
use super::draft::StackDraft;
use super::from_cluster::recognisable_tools;
use super::plan::{MAX_NAMED, Plan, SetDraft};
use super::rights::Rights;
use crate::api::{Per, Stack, StackSet, SubjectSpec, ToolName};
use crate::k8s::{Catalog, Resource};
use crate::object::{dns_label, first_few};
use crate::policy::sets::{assign, takes_in};
use crate::tools;
use crate::tools::survey::{Found, Survey};

/// Limits of the CRDs. A name leaves room for a number that tells it from a namesake.
const MAX_NAMESPACES: usize = 200;
const MAX_SET_NAME: usize = 28;
const MAX_STACK_NAME: usize = 59;
const MAX_STACKS: usize = 1500;
/// One numbered namespace with such a name is enough to expect more.
const PREVIEW_WORDS: [&str; 4] = ["pr", "mr", "preview", "review"];

pub(super) struct Planner<'a> {
    pub catalog: &'a Catalog,
    pub rights: &'a Rights,
    pub controllers: &'a [(ToolName, Deployers)],
    /// The deployers where no others are found.
    pub fallback: &'a Deployers,
    /// The names and patterns that the user has limited it to.
    pub namespaces: &'a [String],
    /// What is declared already. It is never printed again, so that applying a plan changes no mode.
    pub stacks: &'a [Stack],
    pub sets: &'a [StackSet],
}

/// The objects of one tool, by the namespace that their unit is at home in.
type Homes<'a> = BTreeMap<&'a str, Vec<&'a Found>>;

impl Planner<'_> {
    /// `drafts` are the stacks that states have shown.
    pub fn plan(&self, survey: &Survey, mut drafts: Vec<StackDraft>) -> Plan {
        let mut plan = Plan::default();
        for tool in recognisable_tools() {
            let all = survey.found.iter().filter(|found| found.tool == tool);
            let is_drafted = |found: &Found| drafts.iter().any(|draft| draft.takes_in(found));
            let open =
                all.clone().filter(|it| !self.is_declared(it) && !is_drafted(it)).collect_vec();
            if let Some((_, deployers)) = self.controllers.iter().find(|(own, _)| *own == tool) {
                self.for_controllers(&mut plan, tool, &open, deployers);
            } else if tools::named(tool).state_is_releases {
                self.for_releases(&mut plan, tool, &open, survey, &mut drafts);
            } else {
                self.for_namespaces(&mut plan, tool, &open);
            }
            for draft in drafts.extract_if(.., |draft| draft.tool == tool) {
                self.add_stack(&mut plan, draft, &all.clone().collect_vec());
            }
        }
        for set in &mut plan.sets {
            set.tracking_label = survey.tracking_label(set.tool);
        }
        plan.note_unknown_deployers();
        plan
    }

    fn is_declared(&self, Found { tool, id, mark }: &Found) -> bool {
        let sets = self.sets.iter().filter(|set| set.span.spec.tool == *tool);
        self.stacks
            .iter()
            .any(|it| it.spec.tool == *tool && takes_in(it, mark.as_deref(), id.place()))
            || assign(sets, |_| mark.clone(), id.place()).is_some()
    }

    /// One set is enough, since the controllers deploy everything.
    fn for_controllers(
        &self,
        plan: &mut Plan,
        tool: ToolName,
        found: &[&Found],
        deployers: &Deployers,
    ) {
        let is_placed = |it: &&Found| {
            it.mark.as_ref().is_some_and(|mark| it.id.place().is_some() || mark.contains('/'))
        };
        let (placed, others): (Vec<_>, Vec<_>) = found.iter().copied().partition(is_placed);
        let homes =
            placed.into_iter().map(|it| (it.id.place().unwrap_or_default(), it)).into_group_map();
        if !homes.is_empty() {
            let homes = homes.into_iter().collect();
            self.add_set(plan, (tool, Per::Release), self.everywhere(), deployers.clone(), &homes);
        }
        plan.note_left_out(
            tool,
            &others,
            "name no application, or neither they nor it have a namespace",
            "Declare a stack for them by hand",
        );
    }

    /// A set for each group of namespaces that have the same deployers, and one for all the rest.
    fn for_releases(
        &self,
        plan: &mut Plan,
        tool: ToolName,
        found: &[&Found],
        survey: &Survey,
        drafts: &mut Vec<StackDraft>,
    ) {
        let (mut homes, mut strays) = (Homes::new(), Vec::new());
        let by_release = found.iter().copied().into_group_map_by(|it| it.mark.as_deref());
        for (release, objects) in by_release.into_iter().sorted_by_key(|(release, _)| *release) {
            let Some((release, (home, _))) = release
                .filter(|it| survey.releases.contains(*it))
                .and_then(|it| Some((it, it.split_once('/')?)))
            else {
                // A Namespace or a hook has no mark, and needs no stack.
                strays.extend(objects.into_iter().filter(|it| it.mark.is_some()));
                continue;
            };
            if objects.iter().all(|it| it.id.place().is_none_or(|place| place == home)) {
                homes.entry(home).or_default().extend(objects);
            } else {
                let mut draft = StackDraft::new(tool);
                draft.state.name = Some(release.to_owned());
                draft.namespaces.insert(home.to_owned());
                for found in objects {
                    draft.cover(&found.id);
                }
                draft.remarks.push(
                    "This release reaches beyond its namespace, so it is declared by itself."
                        .to_owned(),
                );
                drafts.push(draft);
            }
        }
        let mut groups = self.by_deployers(tool, homes);
        let usual = self.deployers(tool, None, &[]);
        let has_catch_all = self
            .sets
            .iter()
            .any(|set| set.span.spec.tool == tool && set.span.spec.namespaces == self.everywhere());
        if !found.is_empty() && !has_catch_all {
            // Where the user has named the namespaces and all have the same deployers, so will the next.
            let only = groups.keys().exactly_one().ok().filter(|_| !self.namespaces.is_empty());
            let usual = only.cloned().unwrap_or(usual);
            let homes = groups.remove(&usual).unwrap_or_default();
            self.add_set(plan, (tool, Per::Release), self.everywhere(), usual, &homes);
        }
        self.add_groups(plan, (tool, Per::Release), groups);
        plan.note_left_out(
            tool,
            &strays,
            "name a release that has no record in the cluster",
            "If its records are kept elsewhere, declare its stack by hand",
        );
    }

    fn for_namespaces(&self, plan: &mut Plan, tool: ToolName, found: &[&Found]) {
        let (mut homes, mut others) = (Homes::new(), Vec::new());
        for found in found {
            found
                .id
                .place()
                .map_or(&mut others, |place| homes.entry(place).or_default())
                .push(*found);
        }
        let profile = tools::named(tool);
        let remedy = format!(
            "Pass the output of `{}` for each of its stacks with --state",
            profile.state_command.unwrap_or_default()
        );
        if !homes.is_empty() {
            plan.needs.push(format!(
                "The objects of {} name no stack, so each of these namespaces is taken for one: {}. {remedy} to be exact.",
                profile.title,
                first_few(homes.keys(), MAX_NAMED, ", "),
            ));
        }
        self.add_groups(plan, (tool, Per::Namespace), self.by_deployers(tool, homes));
        plan.note_left_out(tool, &others, "have no namespace", &remedy);
    }

    fn everywhere(&self) -> Vec<String> {
        if self.namespaces.is_empty() { vec!["*".to_owned()] } else { self.namespaces.to_vec() }
    }

    /// Who deploys those of `objects` that are in `namespace`. With none, who may deploy anywhere.
    fn deployers(&self, tool: ToolName, namespace: Option<&str>, objects: &[&Found]) -> Deployers {
        let kinds = objects.iter().filter(|it| it.id.namespace.as_deref() == namespace);
        let resources = kinds.filter_map(|it| self.catalog.resources.get(&it.id.group_kind()));
        // Whoever deploys anything can create these two, and a release's records are Secrets.
        let (config_maps, secrets) = (Resource::CONFIG_MAP, Resource::SECRET);
        let mut resources: BTreeSet<_> =
            resources.chain(tools::named(tool).state_is_releases.then_some(&secrets)).collect();
        if namespace.is_none() || resources.is_empty() {
            resources.extend([&config_maps, &secrets]);
        }
        self.rights.deployers(namespace, &resources).unwrap_or_else(|| self.fallback.clone())
    }

    /// Namespaces count as alike if each has its own account of the same name.
    fn by_deployers<'a>(&self, tool: ToolName, homes: Homes<'a>) -> BTreeMap<Deployers, Homes<'a>> {
        let mut groups = BTreeMap::<_, Homes<'_>>::new();
        for (home, objects) in homes {
            let mut deployers = self.deployers(tool, Some(home), &objects);
            let own =
                deployers.subjects.iter_mut().filter(|it| it.namespace.as_deref() == Some(home));
            if deployers.basis == Basis::NamespaceRights {
                own.for_each(|it| it.namespace = Some(StackSet::PLACEHOLDER.to_owned()));
            }
            deployers.subjects.sort();
            groups.entry(deployers).or_default().insert(home, objects);
        }
        groups
    }

    fn add_groups(
        &self,
        plan: &mut Plan,
        kind: (ToolName, Per),
        groups: BTreeMap<Deployers, Homes<'_>>,
    ) {
        let patterns = groups
            .values()
            .flat_map(|homes| homes.keys().filter_map(|it| pattern_of(it)).unique())
            .counts();
        for (deployers, homes) in groups {
            let alike = homes.keys().filter_map(|it| pattern_of(it)).counts();
            let entry = |home: &str| {
                let is_preview =
                    home.rsplit('-').nth(1).is_some_and(|it| PREVIEW_WORDS.contains(&it));
                let fits = |it: &String| {
                    self.namespaces.is_empty() && patterns[it] == 1 && (is_preview || alike[it] > 1)
                };
                pattern_of(home).filter(fits).unwrap_or_else(|| home.to_owned())
            };
            let entries = homes.keys().map(|home| entry(home)).unique().collect_vec();
            for namespaces in entries.chunks(MAX_NAMESPACES) {
                let mut homes = homes.clone();
                homes.retain(|home, _| namespaces.contains(&entry(home)));
                self.add_set(plan, kind, namespaces.to_vec(), deployers.clone(), &homes);
            }
        }
    }

    fn add_set(
        &self,
        plan: &mut Plan,
        (tool, per): (ToolName, Per),
        namespaces: Vec<String>,
        deployers: Deployers,
        homes: &Homes<'_>,
    ) {
        let marks = |objects: &[&Found]| objects.iter().map(|it| &it.mark).unique().count();
        let stacks = match per {
            Per::Release => marks(&homes.values().flatten().copied().collect_vec()),
            Per::Namespace => homes.len(),
        };
        let in_one = homes.values().map(|objects| marks(objects)).max().unwrap_or(0);
        let room = |used: usize, default: u32| (2 * used).max(default as usize).min(MAX_STACKS);
        if !matches!(deployers.basis, Basis::Controllers | Basis::UsualControllers) {
            for subject in &deployers.subjects {
                let is_own = subject.namespace.as_deref() == Some(StackSet::PLACEHOLDER);
                let in_each = homes.keys().map(|home| SubjectSpec {
                    namespace: Some((*home).to_owned()),
                    ..subject.clone()
                });
                plan.cli_users
                    .extend(in_each.filter(|_| is_own).chain((!is_own).then(|| subject.clone())));
            }
        }
        let is_first = !plan.sets.iter().any(|set| set.tool == tool);
        let name =
            if is_first { tool.to_string() } else { format!("{tool}-{}", stem(&namespaces)) };
        let taken = self.sets.iter().map(|it| &it.name).chain(plan.sets.iter().map(|it| &it.name));
        plan.sets.push(SetDraft {
            name: unused(&dns_label(&name, MAX_SET_NAME), &taken.collect_vec()),
            tool,
            per,
            namespaces,
            deployers,
            tracking_label: None,
            stacks,
            max_stacks: room(stacks, StackSet::default_max()),
            max_stacks_per_namespace: room(in_one, StackSet::default_max_per_namespace()),
        });
    }

    fn add_stack(&self, plan: &mut Plan, draft: StackDraft, found: &[&Found]) {
        let each = draft
            .namespaces
            .iter()
            .map(|it| self.deployers(draft.tool, Some(it), found))
            .collect_vec();
        // One identity deploys all of it, so those who may do so everywhere come first.
        let mut subjects =
            each.iter().flat_map(|it| &it.subjects).sorted().dedup().cloned().collect_vec();
        let is_everywhere =
            |subject: &SubjectSpec| each.iter().all(|it| it.subjects.contains(subject));
        let deployers = if subjects.iter().any(is_everywhere) {
            subjects.retain(is_everywhere);
            Deployers {
                subjects,
                basis: each.iter().map(|it| it.basis).max().unwrap_or(Basis::Caller),
            }
        } else {
            self.deployers(draft.tool, None, &[])
        };
        plan.cli_users.extend(deployers.subjects.iter().cloned());
        let taken = self.stacks.iter().map(|it| &it.name).chain(plan.stacks.iter().map(|it| &it.0));
        let name = unused(&dns_label(&draft.name(), MAX_STACK_NAME), &taken.collect_vec());
        plan.stacks.push((name, draft, deployers));
    }
}

/// `pr-*` for `pr-12`.
fn pattern_of(namespace: &str) -> Option<String> {
    let (stem, number) = namespace.rsplit_once('-')?;
    number.bytes().all(|it| it.is_ascii_digit()).then(|| format!("{stem}-*"))
}

/// The first word of the first namespace, or all of it if it is the only one.
fn stem(namespaces: &[String]) -> &str {
    match namespaces {
        [only] => only,
        _ => namespaces.first().and_then(|first| first.split('-').next()).unwrap_or_default(),
    }
}

fn unused(name: &str, taken: &[&String]) -> String {
    let numbered = (2..=taken.len() + 1).map(|number| format!("{name}-{number}"));
    [name.to_owned()]
        .into_iter()
        .chain(numbered)
        .find(|it| !taken.contains(&it))
        .unwrap_or_default()
}

//! The watches of one stack, and how far each can be trusted.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::scan::collections;
use crate::api::{Seq, Stack};
use crate::k8s::{Api, ApiError, Collection, Event, Resource, follow};
use crate::object::{GroupKind, ObjectRef, Uid};

pub type FeedId = u64;

pub struct Feed {
    pub collection: Collection,
    /// The uids in the list that is being read.
    pub listing: Option<HashSet<Uid>>,
    /// The latest seq when its last list was done. It has missed nothing of any later intent.
    pub listed_at: Option<Seq>,
    /// Why it is failing, and since when.
    pub failure: Option<(ApiError, Timestamp)>,
    /// Since when it has been failing or reconnecting, with nothing to show that it missed nothing.
    pub doubted_since: Option<Timestamp>,
    _task: AbortOnDropHandle<()>,
}

impl Feed {
    pub fn covers(&self, object: &ObjectRef) -> bool {
        let Collection { resource, namespace, .. } = &self.collection;
        object.is(resource.group(), &resource.kind)
            && (namespace.is_none() || *namespace == object.namespace)
    }
}

pub struct Feeds {
    api: Api,
    events: mpsc::Sender<(FeedId, Event)>,
    running: BTreeMap<FeedId, Feed>,
    next: FeedId,
}

impl Feeds {
    pub fn new(api: Api, events: mpsc::Sender<(FeedId, Event)>) -> Self {
        Self { api, events, running: BTreeMap::new(), next: 0 }
    }

    pub fn start(&mut self, stack: &Stack, resource: &Resource) {
        for collection in collections(stack, resource) {
            self.next += 1;
            let task = tokio::spawn(follow(
                self.api.clone(),
                collection.clone(),
                self.next,
                self.events.clone(),
            ));
            let feed = Feed {
                collection,
                listing: None,
                listed_at: None,
                failure: None,
                doubted_since: None,
                _task: AbortOnDropHandle::new(task),
            };
            self.running.insert(self.next, feed);
        }
    }

    pub fn stop(&mut self, is_unwanted: impl Fn(&GroupKind) -> bool) {
        self.running.retain(|_, feed| !is_unwanted(&feed.collection.resource.group_kind()));
    }

    /// `None` for one that was stopped with events still on their way.
    pub fn get_mut(&mut self, id: FeedId) -> Option<&mut Feed> {
        self.running.get_mut(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Feed> {
        self.running.values()
    }

    pub fn kinds(&self) -> BTreeSet<GroupKind> {
        self.iter().map(|feed| feed.collection.resource.group_kind()).collect()
    }

    /// Whether a watch would have shown all that happened to `object` after `seq` was recorded.
    pub fn has_watched(&self, object: &ObjectRef, seq: Seq) -> bool {
        self.iter().any(|feed| {
            let is_sound = feed.listing.is_none() && feed.failure.is_none();
            feed.covers(object)
                && is_sound
                && feed.listed_at.is_some_and(|listed_at| listed_at < seq)
        })
    }
}

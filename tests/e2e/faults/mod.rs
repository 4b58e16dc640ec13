//! Nothing silent, nothing lost, and the cluster stays up, whatever fails.

mod blind;
mod damage;
mod follow;
mod format;
mod key;
mod kinds;
mod lapses;
mod limits;
mod outage;
mod quota;
mod recreated;
mod registration;
mod replicas;
mod retention;
mod siblings;
mod steps;
mod switch;

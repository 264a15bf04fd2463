//! Installing and diagnosing, against stand-ins for `launchctl` and `systemctl`.

mod bundle;
mod doctor;
mod guide;
mod launchd;
mod link;
mod managers;
mod manual;
mod migration;
mod systemd;

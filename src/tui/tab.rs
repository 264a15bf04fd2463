//! The tabs across the top.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tab {
    #[default]
    Sessions,
    Events,
    Handoffs,
    Config,
}

impl Tab {
    pub const ALL: [Self; 4] = [Self::Sessions, Self::Events, Self::Handoffs, Self::Config];
}

//! The tabs across the top.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tab {
    #[default]
    Sessions,
    Events,
    Handoffs,
    Config,
    Spend,
}

impl Tab {
    pub const ALL: [Self; 5] =
        [Self::Sessions, Self::Events, Self::Handoffs, Self::Config, Self::Spend];
}

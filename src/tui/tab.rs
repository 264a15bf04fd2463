//! The tabs across the top.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tab {
    #[default]
    Sessions,
    Events,
    Handoffs,
    Config,
    Spend,
    History,
}

impl Tab {
    pub const ALL: [Self; 6] =
        [Self::Sessions, Self::Events, Self::Handoffs, Self::Config, Self::Spend, Self::History];
}

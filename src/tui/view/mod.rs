//! Draws the state. Views change only scroll positions and the record of the mouse's targets.

mod answer;
mod chart;
mod config;
mod detail;
mod dialogs;
mod events;
mod form;
mod frame;
mod handoffs;
mod history;
pub mod kit;
pub mod markdown;
mod pages;
mod reader;
mod session_row;
mod sessions;
mod spend;
mod timeline;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Color;

use super::app::{self, App};
use super::tab::Tab;

pub fn render(app: &App, area: Rect) -> Buffer {
    let mut buffer = Buffer::empty(area);
    app.layout.replace(app::Layout::default());
    let (banners, footer) = (frame::banners(app, area), frame::footer(app, area.width));
    let heights = [
        Constraint::Length(2),
        Constraint::Length(banners.len() as u16),
        Constraint::Fill(1),
        Constraint::Length(footer.len() as u16),
    ];
    let [header_area, banner_area, body, footer_area] = Layout::vertical(heights).areas(area);
    frame::header(app, header_area, &mut buffer);
    kit::lines(banners, banner_area, &mut buffer);
    match app.tab {
        _ if let Some(open) = &app.reader => reader::draw(app, open, body, &mut buffer),
        Tab::Sessions => sessions::draw(app, body, &mut buffer),
        Tab::Events => events::draw(app, body, &mut buffer),
        Tab::Handoffs => handoffs::draw(app, body, &mut buffer),
        Tab::Spend => spend::draw(app, body, &mut buffer),
        Tab::History => history::draw(app, body, &mut buffer),
        Tab::Config => config::draw(app, body, &mut buffer),
    }
    dialogs::draw(app, body, &mut buffer);
    kit::lines(footer, footer_area, &mut buffer);
    if !app.color {
        for cell in &mut buffer.content {
            cell.set_fg(Color::Reset).set_bg(Color::Reset);
        }
    }
    buffer
}

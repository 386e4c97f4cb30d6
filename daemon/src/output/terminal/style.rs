//! Styles and text helpers that the parts of the screen share.

use crate::output::figure::labels::{Severity, Status};
use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

/// Draws `text` in the centre of an otherwise empty `area`.
pub fn draw_placeholder(frame: &mut Frame, area: Rect, text: &str) {
    frame.render_widget(
        Line::from(text).dim().centered(),
        area.centered_vertically(Constraint::Length(1)),
    );
}

pub fn create_border() -> Block<'static> {
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Style::new().dim())
}

/// Truncates with an ellipsis, because a silently truncated number would be misleading.
pub fn truncate_text(text: String, width: usize) -> String {
    if text.width() <= width {
        text
    } else {
        format!("{}…", text.unicode_truncate(width.saturating_sub(1)).0)
    }
}

pub fn format_status(status: &Status) -> Line<'static> {
    Line::from(Span::styled(
        format!("{} {}", get_severity_symbol(status.severity), status.text),
        get_severity_style(status.severity),
    ))
}

/// A symbol for the severity, for terminals without colour.
pub fn get_severity_symbol(severity: Severity) -> &'static str {
    match severity {
        Severity::Info => "›",
        Severity::Normal => "●",
        Severity::Learning => "◌",
        Severity::Stale => "○",
        Severity::Alert => "▲",
    }
}

pub fn get_severity_style(severity: Severity) -> Style {
    match severity {
        Severity::Info => Style::new(),
        Severity::Normal => Style::new().green(),
        Severity::Learning => Style::new().blue(),
        Severity::Stale => Style::new().yellow(),
        Severity::Alert => Style::new().red(),
    }
}

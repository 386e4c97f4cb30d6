//! The syntax of `--derive`. exmex parses and evaluates the arithmetic; this adapts field names,
//! number literals and the functions of earlier rows to it.

use exmex::{Express, FlatEx, FloatOpsFactory, MakeOperators};
use regex::Regex;
use std::str::FromStr;
use std::sync::LazyLock;

const MAX_EXPRESSION_BYTES: usize = 1024;
/// The greatest N in `lag(x, N)`.
const MAX_LAG_ROWS: usize = 1000;

/// A quoted name, a number, a name with an optional opening parenthesis, or any other character.
static TOKEN_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#"(?<quoted>"[^"]*"|'[^']*'|`[^`]*`|\{[^}]*\})"#;
    let number = r"(?<number>[0-9.]+(?:[eE][-+]?[0-9]+)?)";
    let name = r"(?<name>[\pL_][\pL0-9_.]*)(?<call>\s*\()?";
    Regex::new(&format!(r"{quoted}|{number}|{name}|\*\*|\S")).expect("the pattern is valid")
});

/// A function of the earlier rows of a series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HistoryFunction {
    /// The change since the previous value.
    Diff,
    /// The increase of a counter per second.
    Rate,
    /// The value this many values earlier.
    Lag(usize),
}

/// A variable of an expression.
#[derive(Clone, Debug)]
pub enum Operand {
    Field(String),
    History(HistoryFunction, Expression),
}

/// Arithmetic on operands.
#[derive(Clone, Debug)]
pub struct Expression {
    /// In the order of the variables of `formula`.
    pub operands: Vec<Operand>,
    pub formula: Box<FlatEx<f64>>,
}

/// One `--derive` flag.
#[derive(Clone, Debug)]
pub struct Derivation {
    pub(super) name: String,
    pub(super) expression: Expression,
}

impl Derivation {
    /// Returns a field that has no value in any row.
    pub fn create_empty(name: &str) -> Self {
        Self {
            name: name.into(),
            expression: parse_expression("0 / 0").expect("the expression is valid"),
        }
    }
}

impl FromStr for Derivation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_EXPRESSION_BYTES {
            return Err(format!(
                "an expression has at most {MAX_EXPRESSION_BYTES} bytes"
            ));
        }
        let (name, expression) = (text
            .split_once('=')
            .filter(|(name, _)| !name.trim().is_empty()))
        .ok_or("expected NAME = EXPRESSION, such as 'speed = sqrt(vx^2 + vy^2)'")?;
        Ok(Self {
            name: name.trim().into(),
            expression: parse_expression(expression)?,
        })
    }
}

/// Returns the derivation `text` without whitespace, except inside names.
pub fn normalize_derivation(text: &str) -> String {
    let (name, expression) = text.split_once('=').unwrap_or_default();
    let tokens = TOKEN_PATTERN
        .captures_iter(expression)
        .map(|token| match token.name("call") {
            Some(_) => format!("{}(", &token["name"]),
            None => token[0].into(),
        });
    format!("{}={}", name.trim(), String::from_iter(tokens))
}

fn parse_expression(text: &str) -> Result<Expression, String> {
    let (mut formula, mut operands, mut offset) = (String::new(), Vec::new(), 0);
    // For each open parenthesis, whether the latest operator in it was `^`.
    let mut follows_power = vec![false];
    while let Some(token) = TOKEN_PATTERN.captures_at(text, offset) {
        offset = token.get_match().end();
        let follows_operand = formula.ends_with([')', '}', ' ']);
        let name = token.name("name").map(|name| name.as_str());
        let is_operand = ["quoted", "number", "name"]
            .iter()
            .any(|group| token.name(group).is_some());
        if follows_operand && (is_operand || &token[0] == "(") {
            return Err(format!(
                "an operator is missing before `{}`; put a field name with spaces or brackets in double quotes",
                &token[0]
            ));
        }
        let operand = match (name, token.name("call"), token.name("quoted")) {
            (Some(name @ ("diff" | "rate" | "lag")), Some(_), _) => {
                let arguments = find_arguments(&text[offset..])?;
                offset += arguments.len() + 1;
                Some(parse_history_call(name, arguments)?)
            }
            (Some(name), Some(_), _) => {
                formula += check_function(name)?;
                formula += "(";
                follows_power.push(false);
                continue;
            }
            (Some(name), ..) if !name.eq_ignore_ascii_case("pi") => {
                Some(Operand::Field(name.into()))
            }
            (.., Some(quoted)) => Some(Operand::Field(
                text[quoted.start() + 1..quoted.end() - 1].into(),
            )),
            _ => None,
        };
        if let Some(operand) = operand {
            // exmex orders variables by name.
            formula += &format!("{{{:04}}}", operands.len());
            operands.push(operand);
            continue;
        }
        let is_chained = follows_power.last().copied().unwrap_or_default();
        match &token[0] {
            _ if name.is_some() => formula += "PI ",
            number if is_operand => {
                let number = number
                    .parse()
                    .ok()
                    .filter(|number: &f64| number.is_finite());
                formula += &format!(
                    "{} ",
                    number.ok_or_else(|| format!("`{}` is not a number", &token[0]))?
                );
            }
            "^" | "**" if is_chained => return Err("a^b^c is ambiguous; add parentheses".into()),
            // exmex binds a sign tighter than `^`, so that -x^2 would be positive.
            "-" if formula.ends_with('/') => formula.insert_str(formula.len() - 1, "*(-1)"),
            "-" if !follows_operand && !formula.ends_with('^') => formula += "(-1)*",
            "(" => {
                formula += "(";
                follows_power.push(false);
            }
            ")" => {
                formula += ")";
                follows_power.pop();
            }
            operator @ ("+" | "-" | "*" | "/" | "," | "^" | "**") => {
                let is_power = matches!(operator, "^" | "**");
                formula += if is_power { "^" } else { operator };
                if let Some(follows_power) = follows_power.last_mut().filter(|_| follows_operand) {
                    *follows_power = is_power;
                }
            }
            other => {
                return Err(format!(
                    "`{other}` is not an operator; the operators are + - * / and ^"
                ));
            }
        }
    }
    let formula = exmex::parse(&formula).map_err(|_| {
        format!(
            "`{}` lacks an operand, an argument or a parenthesis",
            text.trim()
        )
    })?;
    Ok(Expression {
        operands,
        formula: Box::new(formula),
    })
}

fn check_function(name: &str) -> Result<&str, String> {
    let operators = FloatOpsFactory::<f64>::make();
    let functions = operators
        .iter()
        .filter(|operator| operator.constant().is_none())
        .map(|operator| operator.repr());
    let functions: Vec<_> = functions.filter(|function| function.len() > 1).collect();
    if functions.contains(&name) {
        return Ok(name);
    }
    Err(format!(
        "unknown function `{name}`; the functions are diff, rate, lag, {}. Put a field name with brackets in double quotes",
        functions.join(", ")
    ))
}

/// Returns the start of `text` up to the parenthesis that closes a call.
fn find_arguments(text: &str) -> Result<&str, String> {
    let mut depth = 0;
    for token in TOKEN_PATTERN.find_iter(text) {
        depth += i32::from(token.as_str().ends_with('(')) - i32::from(token.as_str() == ")");
        if depth < 0 {
            return Ok(&text[..token.start()]);
        }
    }
    Err("a parenthesis is not closed".into())
}

fn parse_history_call(name: &str, arguments: &str) -> Result<Operand, String> {
    let lag_arguments = arguments
        .rsplit_once(',')
        .filter(|(_, rows)| !rows.contains([')', '"']));
    let (function, argument) = match (name, lag_arguments) {
        ("diff", _) => (HistoryFunction::Diff, arguments),
        ("rate", _) => (HistoryFunction::Rate, arguments),
        (_, None) => (HistoryFunction::Lag(1), arguments),
        (_, Some((argument, rows))) => match rows.trim().parse() {
            Ok(rows @ 1..=MAX_LAG_ROWS) => (HistoryFunction::Lag(rows), argument),
            _ => {
                return Err(format!(
                    "in lag(x, N), N is a whole number from 1 to {MAX_LAG_ROWS}"
                ));
            }
        },
    };
    Ok(Operand::History(function, parse_expression(argument)?))
}

/// Evaluates `formula` for each row of `columns`. A missing operand or a result that is not finite
/// gives NaN.
pub fn evaluate_formula(formula: &FlatEx<f64>, columns: &[&[f64]], row_count: usize) -> Vec<f64> {
    let mut variables = vec![0.0; columns.len()];
    let evaluate_row = |row: usize| {
        for (variable, column) in variables.iter_mut().zip(columns) {
            *variable = column[row];
        }
        let is_complete = !variables.iter().any(|variable| variable.is_nan());
        let result = is_complete.then(|| formula.eval(&variables).ok()).flatten();
        result
            .filter(|result| result.is_finite())
            .unwrap_or(f64::NAN)
    };
    (0..row_count).map(evaluate_row).collect()
}

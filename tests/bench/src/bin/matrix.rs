//! Every command, method and output of the binary, on small and large inputs of several shapes.
//!
//! The arguments are the path of the binary and, for a shorter run, the rows of a large input.

use densight_bench::CsvFixture;
use rand::Rng;
use rand_distr::StandardNormal;
use std::io::{Result, Write};

const SHAPES: [&str; 7] = [
    "normal",
    "sorted",
    "constant",
    "heavy-tailed",
    "drifting",
    "17 digits",
    "100 columns",
];

const MODELS: [&str; 4] = [
    "density -f x",
    "density -f x --learn 2000",
    "regress -x x -y y",
    "knn -x x -y y",
];

const METHODS_AND_OUTPUTS: [&str; 14] = [
    "density -f x",
    "density -f x --method logspline",
    "density -f x --method spline",
    "density -f x --method kde",
    "density -f x --method diff",
    "density -f x --learn 500",
    "density -f x --window 2000",
    "density -f x --summary",
    "density -f x --csv",
    "density -f x --plot figure.svg",
    "regress -x x -y y",
    "regress -x x -y y --method nw",
    "regress -x x -y y --method knn",
    "knn -x x -y y",
];

/// Reports are timed on series of about 1,000 rows, as the difference between three reports and one.
const REPORTED_ROWS: usize = 1_500_000;

const REPORTED_SHAPES: [&str; 2] = ["heavy-tailed", "drifting"];

/// Rows of 1,000 series in random order, with x of this shape and y a noisy function of it.
fn create_table(shape: &str, rows: usize) -> Result<CsvFixture> {
    let others = if shape == "100 columns" { 97 } else { 0 };
    let names: String = (0..others).map(|column| format!(",c{column}")).collect();
    let mut level = 0.0;
    CsvFixture::new(&format!("id,x,y{names}"), rows, |text, row, rng| {
        let [z, step, noise]: [f64; 3] = std::array::from_fn(|_| rng.sample(StandardNormal));
        level += 0.01 * step;
        let (x, decimals) = match shape {
            "sorted" => (row as f64 * 0.01, 2),
            "constant" => (21.5, 1),
            "heavy-tailed" => ((1.0 - rng.random::<f64>()).powf(-1.2), 3),
            "drifting" => (level + 0.1 * z, 3),
            "17 digits" => (z, 17),
            _ => (20.0 + 3.0 * z, 4),
        };
        let (id, y) = (rng.random_range(0..1000), x.sin() + 0.3 * noise);
        write!(text, "s{id},{x:.decimals$},{y:.3}")?;
        (0..others).try_for_each(|_| write!(text, ",{}", rng.random_range(0..1000)))
    })
}

fn measure_large_inputs(rows: usize) -> Result<()> {
    println!("| ns a row: 1 series, 1,000 series | `density` | `--learn` | `regress` | `knn` |");
    println!("|---|---|---|---|---|");
    for shape in SHAPES {
        // Wide rows would not fit in memory, and k-NN reaches its steady state much earlier.
        let tenth = create_table(shape, rows / 10)?;
        let whole = (shape != "100 columns")
            .then(|| create_table(shape, rows))
            .transpose()?;
        let cells = MODELS.map(|model| {
            let whole = whole.as_ref().filter(|_| !model.starts_with("knn"));
            let table = whole.unwrap_or(&tenth);
            let one = table.measure_nanoseconds_per_row(1, model);
            let many = table.measure_nanoseconds_per_row(1, &format!("{model} --by id"));
            format!("{one:.0}, {many:.0}")
        });
        println!("| {shape} | {} |", cells.join(" | "));
    }
    Ok(())
}

/// The maximum time over all shapes, and the shape that has it.
fn find_slowest_shape(
    tables: &[(CsvFixture, &'static str)],
    time: impl Fn(&CsvFixture) -> f64,
) -> (f64, &'static str) {
    let times = tables.iter().map(|(table, shape)| (time(table), *shape));
    times.max_by(|a, b| a.0.total_cmp(&b.0)).expect("shapes")
}

fn measure_reports() -> Result<()> {
    let tables = |shapes: &[&'static str], rows| {
        let each = shapes
            .iter()
            .map(|&shape| Ok((create_table(shape, rows)?, shape)));
        each.collect::<Result<Vec<_>>>()
    };
    let (small, many) = (
        tables(&SHAPES, 1000)?,
        tables(&REPORTED_SHAPES, REPORTED_ROWS)?,
    );
    println!("| on the slowest shape | 1,000 rows, ms | a report on 1,000 series, s |");
    println!("|---|---|---|");
    for command in METHODS_AND_OUTPUTS {
        let (answer, _) =
            find_slowest_shape(&small, |table| 1e3 * table.measure_seconds(5, command));
        let (report, shape) = find_slowest_shape(&many, |table| {
            let [three, one] = [REPORTED_ROWS / 3 + 1, REPORTED_ROWS + 1].map(|every| {
                table.measure_seconds(1, &format!("{command} --by id --every {every}"))
            });
            (three - one) / 2.0
        });
        println!("| `{command}` | {answer:.1} | {report:.2} ({shape}) |");
    }
    Ok(())
}

fn main() -> Result<()> {
    let rows = std::env::args().nth(2).map(|rows| rows.parse());
    let directory = tempfile::tempdir()?;
    std::env::set_current_dir(&directory)?;
    measure_large_inputs(rows.unwrap_or(Ok(4_000_000)).expect("a number of rows"))?;
    println!();
    measure_reports()
}

//! The wire format, against bytes that an independent encoder generated from its specification.

use densight_core::change::{Alert, Deviation, Statistic};
use densight_core::neighbours::Prediction;
use densight_core::regression::{PairSketch, Responses};
use densight_core::sketch::{Binned, Cell, Moments, RangeSketch, Sketch, Totals};
use densight_core::spline::{Basis, SplineMoments};
use densight_core::wire::{
    self, AlertStatus, Change, Cumulative, Envelope, Error, Estimates, Forecast, Frame, Interval,
    Kind, KindStatus, Message, PairInterval, Point, Rows, Samples, Sender, SplineSums, Stream,
};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde::Serialize;

type ReceivedSketch = Cumulative<(Totals<f32>, Vec<Cell<f32>>)>;
type ReceivedSums = SplineSums<Vec<f32>, (u64, u64, Vec<u64>)>;

const FIXTURES: &str = include_str!("../../tests/fixtures/frames.txt");

fn load_golden_frame(name: &str) -> Vec<u8> {
    let mut lines = FIXTURES.lines().filter_map(|line| line.split_once(' '));
    let (_, hex) = lines.find(|&(other, _)| other == name).unwrap();
    let parse_byte = |offset| u8::from_str_radix(&hex[offset..offset + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(parse_byte).collect()
}

fn encode_message(message: &(impl Message + Serialize)) -> Vec<u8> {
    let mut sender = Sender::new("boiler", 300);
    sender.frame("t", message, &mut [0; 2048]).unwrap().to_vec()
}

/// Asserts that `$sent` encodes to the named golden bytes, and returns the decoded message.
macro_rules! assert_golden_round_trip {
    ($name:literal, $sent:expr => $received:ty) => {{
        assert_eq!(encode_message(&$sent), load_golden_frame($name), $name);
        Frame::open(&mut load_golden_frame($name))
            .unwrap()
            .message::<$received>()
            .unwrap()
    }};
}

#[test]
fn samples_encode_to_golden_bytes() {
    let received =
        assert_golden_round_trip!("samples", Samples(&[21.5f32, -1.0][..]) => Samples<Vec<f32>>);
    assert_eq!(received.0, [21.5, -1.0]);
    let received =
        assert_golden_round_trip!("long", Samples(&[1.1f32; 200][..]) => Samples<Vec<f32>>);
    assert_eq!(received.0, [1.1; 200]);

    let mut bytes = load_golden_frame("samples");
    let header = Frame::open(&mut bytes).unwrap().header;
    assert_eq!(
        (header.device, header.boot, header.sequence, header.channel),
        ("boiler", 300, 0, "t")
    );
}

#[test]
fn accumulators_encode_to_golden_bytes() {
    let mut exact = Sketch::<f32, 16>::new();
    [2.5, -1.0, 2.5]
        .into_iter()
        .try_for_each(|x| exact.insert(x))
        .unwrap();
    let received = assert_golden_round_trip!("points", Cumulative { sketch: exact.view(), outside: [0; 2] } => ReceivedSketch);
    assert_eq!(received.sketch.0, exact.totals());

    let mut ranged = RangeSketch::<f32, 4>::new(0.0, 0.9).unwrap();
    ranged.extend(&[0.125, 5.0, 5.0, 5.0, 5.0, 5.0, 5.0, 5.0]);
    let sketch: &dyn Binned<f32> = &ranged;
    let mut bytes = encode_message(&Cumulative {
        sketch,
        outside: ranged.outside(),
    });
    let actual: ReceivedSketch = Frame::open(&mut bytes).unwrap().message().unwrap();
    let expected: ReceivedSketch = Frame::open(&mut load_golden_frame("interval"))
        .unwrap()
        .message()
        .unwrap();
    assert_eq!(encode_message(&expected), load_golden_frame("interval"));
    assert_eq!(
        (actual.sketch.0, actual.outside),
        (expected.sketch.0, [0, 7])
    );
    let [actual, expected] = [actual, expected].map(|received| received.sketch.1[0]);
    assert_eq!((actual.span, actual.mean()), (expected.span, 0.125));

    let (basis, mut moments) = (Basis::<f32, 4>::fixed(&[0.0, 1.0]), SplineMoments::new());
    moments.insert(&basis, 0.5);
    let received = assert_golden_round_trip!("spline", SplineSums { knots: basis.knots(), moments: &moments } => ReceivedSums);
    assert_eq!(
        received.moments,
        (1, 0, [1, 3, 3, 1].map(|eighths| eighths << 21).to_vec())
    );
}

#[test]
fn stream_messages_encode_to_golden_bytes() {
    type Cells<T = Moments> = (Totals<f32>, Vec<Cell<f32, T>>);
    let (mut stream, mut sketch, mut pairs) = (
        Stream::new(300),
        Sketch::<f32, 16>::new(),
        PairSketch::<f32, 16>::new(),
    );
    sketch.insert(2.5).unwrap();
    pairs.insert_with(2.5, 9.0).unwrap();
    stream.record_clear();
    assert_golden_round_trip!("lineage", stream.create_cumulative(&sketch.view(), [0; 2]) => ReceivedSketch);
    let interval = assert_golden_round_trip!("interval-sketch", stream.create_interval(&sketch.view(), [0, 2], 5000) => Interval<Cells>);
    assert_eq!(interval.count_readings(), 3);
    let rows = assert_golden_round_trip!("rows", stream.create_rows("x,y", &[1.0, 2.0], 6000, 250).unwrap() => Rows<String, Vec<f32>>);
    assert_eq!(rows.count_rows(), 1);
    assert_golden_round_trip!("regression-sketch", stream.create_pair_interval("x", &pairs.view(), 7000) => PairInterval<String, Cells<Responses<f32>>>);
    for fields in ["", "x,", "x, x", "x,y,z"] {
        assert_eq!(
            stream.create_rows(fields, &[1.0, 2.0], 0, 0),
            Err(Error::Invalid)
        );
    }

    let deviation = Deviation {
        aspect: Statistic::Median,
        normal: 20.0,
        now: 25.0,
        distance: 5.0,
        limit: 2.0,
        rows: 96,
        range: [0.0; 2],
    };
    let shifts = KindStatus {
        raised_count: 2,
        is_open: true,
        raised_row: 640,
        deviation: Some(deviation),
    };
    let status = AlertStatus {
        row: 700,
        remaining_baseline_count: 0,
        kinds: [shifts, KindStatus::default()],
    };
    assert_eq!(
        assert_golden_round_trip!("alert-status", status => AlertStatus),
        status
    );
}

#[test]
fn results_encode_to_golden_bytes() {
    let prediction = Prediction {
        value: 1.5,
        spread: 0.25,
        distance: 0.125,
        k: 4,
    };
    let forecast = Forecast {
        row: 500,
        y: 2.0,
        prediction,
    };
    assert_eq!(
        assert_golden_round_trip!("prediction", forecast => Forecast),
        forecast
    );

    let points = vec![Point {
        p: 0.5,
        x: 21.5,
        kernel_pdf: 0.25,
        spline_pdf: 0.125,
    }];
    let estimates = Estimates { count: 500, points };
    assert_eq!(
        assert_golden_round_trip!("estimates", estimates => Estimates<Vec<Point>>),
        estimates
    );

    let deviation = Deviation::new(Statistic::Median, 20.0, 25.0, 2.0, 0);
    let change = Change {
        row: 640,
        alert: Alert {
            raised: true,
            deviation,
        },
    };
    assert_eq!(assert_golden_round_trip!("alert", change => Change), change);

    let deviation = Deviation {
        range: [8.0, f32::INFINITY],
        ..Deviation::new(Statistic::Share, 0.25, 0.75, 0.125, 96)
    };
    let change = Change {
        row: 640,
        alert: Alert {
            raised: true,
            deviation,
        },
    };
    assert_eq!(
        assert_golden_round_trip!("share-alert", change => Change),
        change
    );
}

#[test]
fn appended_fields_are_ignored_and_newer_versions_are_reported() {
    let samples: Samples<Vec<f32>> = Frame::open(&mut load_golden_frame("appended"))
        .unwrap()
        .message()
        .unwrap();
    assert_eq!(samples.0, [21.5, -1.0]);
    let mut bytes = load_golden_frame("later-kind");
    let frame = Frame::open(&mut bytes).unwrap();
    assert_eq!(
        (frame.envelope.kind, frame.header.device),
        (Kind(200), "boiler")
    );
    assert_eq!(
        Frame::open(&mut load_golden_frame("later-version")),
        Err(Error::UnsupportedVersion(2))
    );
}

#[test]
fn invalid_values_are_rejected_despite_a_valid_checksum() {
    let original: ReceivedSketch = Frame::open(&mut load_golden_frame("points"))
        .unwrap()
        .message()
        .unwrap();
    let mutations: [fn(&mut ReceivedSketch); 5] = [
        |corrupted| corrupted.sketch.0.min = f32::NAN,
        |corrupted| corrupted.sketch.0.max = 0.0,
        |corrupted| corrupted.sketch.0.weight = 30.0,
        |corrupted| corrupted.sketch.0.count = 0,
        |corrupted| corrupted.sketch.1.reverse(),
    ];
    for mutate in mutations {
        let mut corrupted = original.clone();
        mutate(&mut corrupted);
        let result = Frame::open(&mut encode_message(&corrupted))
            .unwrap()
            .message::<ReceivedSketch>();
        assert_eq!(result, Err(Error::Invalid), "{corrupted:?}");
    }
    let unordered = SplineSums {
        knots: vec![1.0f32, 0.0],
        moments: (1u64, 0u64, vec![1u64; 4]),
    };
    assert!(
        Frame::open(&mut encode_message(&unordered))
            .unwrap()
            .message::<ReceivedSums>()
            .is_err()
    );
    assert!(
        Frame::open(&mut load_golden_frame("samples"))
            .unwrap()
            .message::<Forecast>()
            .is_err()
    );
}

#[test]
fn encoding_errors_consume_a_sequence_number() {
    let (mut sender, message) = (Sender::new("boiler", 300), Samples(&[21.5f32, -1.0][..]));
    let (length, buffer) = (load_golden_frame("samples").len(), &mut [0; 256]);
    for capacity in 0..length {
        assert_eq!(
            sender.frame("t", &message, &mut buffer[..capacity]),
            Err(Error::BufferTooSmall)
        );
    }
    assert_eq!(sender.frame("", &message, buffer), Err(Error::Invalid));
    assert_eq!(
        sender.frame(&"t".repeat(65), &message, buffer),
        Err(Error::Invalid)
    );
    let mut bytes = sender
        .frame("t", &message, &mut buffer[..length])
        .unwrap()
        .to_vec();
    assert_eq!(
        Frame::open(&mut bytes).unwrap().header.sequence,
        length as u64 + 2
    );
}

#[test]
fn computed_buffer_sizes_are_sufficient() {
    let mut full = RangeSketch::<f32, 64>::new(0.0, 63.9e-30).unwrap();
    (0..6400).for_each(|i| _ = full.insert(i as f32 * 1.0001e-32));
    let (name, sketch): (_, &dyn Binned<f32>) = ("n".repeat(wire::MAX_NAME_BYTES), &full);
    let message = Cumulative {
        sketch,
        outside: [u64::MAX; 2],
    };
    let buffer = &mut [0; wire::sketch_frame_size(64)];
    assert!(
        Sender::new(&name, u64::MAX)
            .frame(&name, &message, buffer)
            .is_ok()
    );

    for length in 0..800 {
        let body = vec![0xffu8; length];
        let mut buffer = vec![0; wire::compute_max_encoded_size(&body).unwrap()];
        let mut frame = wire::encode_frame(Kind::STATE, &body, &mut buffer)
            .unwrap()
            .to_vec();
        assert_eq!(
            Envelope::decode_frame(&mut frame)
                .unwrap()
                .deserialize_next(),
            Ok(body)
        );
    }
}

#[test]
fn none_of_a_million_corrupted_frames_is_accepted() {
    let mut rng = Pcg64::seed_from_u64(5);
    let frames = [
        "samples",
        "points",
        "interval",
        "spline",
        "prediction",
        "estimates",
        "alert",
        "long",
    ]
    .map(load_golden_frame);
    let (mut corrupted, mut attempt_count) = (Vec::new(), 0);
    while attempt_count < 1_000_000 {
        let frame = &frames[attempt_count % frames.len()];
        let original = &frame[1..frame.len() - 1];
        corrupted.clear();
        corrupted.extend_from_slice(original);
        let (offset, length) = (rng.random_range(0..original.len()), rng.random_range(1..=8));
        let end = (offset + length).min(original.len());
        match rng.random_range(0..6) {
            0 => corrupted[offset] ^= 1 << rng.random_range(0..8),
            1 => (0..length)
                .for_each(|_| corrupted[rng.random_range(0..original.len())] = rng.random()),
            2 => rng.fill(&mut corrupted[offset..end]),
            3 => drop(corrupted.drain(offset..end)),
            4 => drop(corrupted.splice(offset..offset, original[offset..end].iter().copied())),
            _ => {
                let other = &frames[rng.random_range(0..frames.len())];
                corrupted.truncate(offset);
                corrupted.extend(&other[rng.random_range(1..other.len())..other.len() - 1]);
            }
        }
        // A receiver splits at zeros, and some mutations leave a frame intact.
        let is_intact = |segment: &[u8]| {
            frames
                .iter()
                .any(|frame| segment == &frame[1..frame.len() - 1])
        };
        if corrupted.split(|&byte| byte == 0).any(is_intact) {
            continue;
        }
        for segment in corrupted.split_mut(|&byte| byte == 0) {
            let result = Envelope::decode_frame(segment);
            assert!(
                matches!(result, Err(Error::Corrupted | Error::MissingMagic)),
                "{attempt_count}: {result:?}"
            );
        }
        attempt_count += 1;
    }
}

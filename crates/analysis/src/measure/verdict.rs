//! Gives a shot its verdict, by holding its diagnostics to limits. `docs/verdict.md` says how those were set.

use super::shot::{Quality, Shot};

/// One way in which a shot can go wrong.
struct Check {
    /// The cause, which begins the problem's text.
    cause: &'static str,
    /// A diagnostic that grows with the trouble.
    value: fn(&Shot) -> Option<f64>,
    /// The shot is doubtful above the first limit, and bad above the second.
    limits: [f64; 2],
    /// Says what a value means.
    describe: fn(f64) -> String,
}

/// The second limit of a check that can only raise doubt.
const NEVER: f64 = f64::INFINITY;
/// Shares of fewer regions than this are too coarse to make a shot bad.
const MIN_REGIONS: usize = 200;

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

const CHECKS: [Check; 13] = [
    Check {
        cause: "crowding",
        value: |shot| shot.occluded_share,
        limits: [0.35, 0.55],
        describe: |share| format!("fragments are hidden in {} of their frames", percent(share)),
    },
    Check {
        cause: "crowding",
        value: |shot| shot.blob_share,
        limits: [0.45, 0.68],
        describe: |share| format!("{} of the masks is in blobs, beyond any one fragment's size", percent(share)),
    },
    Check {
        cause: "tracking",
        value: |shot| shot.stray_share,
        limits: [0.07, 0.15],
        describe: |share| format!("{} of the regions are on no track, as in a crowd or in noise", percent(share)),
    },
    Check {
        cause: "tracking",
        value: |shot| shot.missed_share,
        limits: [0.05, 0.25],
        describe: |share| format!("the masks lack fragments in {} of their frames", percent(share)),
    },
    Check {
        cause: "noise",
        value: |shot| shot.noise_share,
        limits: [0.4, 0.85],
        describe: |share| format!("{} of the regions are specks on no track", percent(share)),
    },
    Check {
        cause: "blur",
        value: |shot| shot.blur_px,
        limits: [8.0, NEVER],
        describe: |pixels| format!("fragments move {pixels:.0} pixels during the exposure"),
    },
    Check {
        cause: "focus",
        value: |shot| shot.sharpness.map(f64::recip),
        limits: [3.5, NEVER],
        describe: |pixels| format!("edges are {pixels:.1} pixels wide"),
    },
    Check {
        cause: "dust",
        value: |shot| shot.dust_depth.map(|depth| 1.0 - (-depth).exp()),
        limits: [0.4, NEVER],
        describe: |share| format!("it takes over {} of the light around a quarter of the fragments", percent(share)),
    },
    Check {
        cause: "dust",
        value: |shot| shot.dust_share,
        limits: [0.2, NEVER],
        describe: |share| format!("clouds are {} of the masks", percent(share)),
    },
    Check {
        cause: "light",
        value: |shot| shot.signal_to_noise.map(f64::recip),
        limits: [1.0 / 6.0, NEVER],
        describe: |inverse| format!("fragments stand out by only {:.1} times the noise", inverse.recip()),
    },
    Check {
        cause: "light",
        value: |shot| shot.contrast.map(f64::recip),
        limits: [3.0, NEVER],
        describe: |inverse| format!("fragments are faint, with a contrast of {}", percent(inverse.recip())),
    },
    Check {
        cause: "break-up",
        value: |shot| shot.break_up_share,
        limits: [0.04, NEVER],
        describe: |share| format!("{} of the objects break up in view, and others may not have parted", percent(share)),
    },
    Check {
        cause: "end",
        value: |shot| shot.late_share,
        limits: [0.04, NEVER],
        describe: |share| format!("{} of the fragments arrive in the last frames, so more may follow", percent(share)),
    },
];

/// Sets `quality`, `problems` and `left_out`. The worst problems come first. `regions` is the number of sightings.
pub fn give(shot: &mut Shot, regions: usize) {
    let problem = |check: &Check| {
        let [doubtful, bad] = check.limits;
        let value = (check.value)(shot).filter(|&value| value > doubtful)?;
        let quality = if value > bad && regions >= MIN_REGIONS { Quality::Bad } else { Quality::Doubtful };
        Some((quality, format!("{}: {}", check.cause, (check.describe)(value))))
    };
    let mut problems: Vec<_> = CHECKS.iter().filter_map(problem).collect();
    problems.sort_by_key(|&(quality, _)| std::cmp::Reverse(quality));
    let quality = problems.first().map_or(Quality::Good, |&(quality, _)| quality);
    let texts: Vec<_> = problems.into_iter().map(|(_, text)| text).collect();
    shot.quality = Some(quality);
    shot.problems = (!texts.is_empty()).then(|| texts.join("; "));
    shot.left_out = quality == Quality::Bad;
}

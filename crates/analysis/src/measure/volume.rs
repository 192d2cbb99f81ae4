//! Estimates an object's volume from its silhouettes.
//!
//! A sphere with the silhouette's area overstates any other shape. By Cauchy's theorem a convex body's mean silhouette
//! is a quarter of its surface, so the ratio of the two volumes is Wadell's sphericity to the power 3/2. That ratio is
//! estimated from how elongated and how angular the silhouettes are. `docs/physics.md` has the method and its limits.

use super::sighting::Sighting;

/// How much elongation and angularity lower the logarithm of the ratio. They are least-squares fits over the
/// simulator's shards, with no constant term, so that a sphere keeps its volume.
const PER_ELONGATION: f64 = 0.6;
const PER_ANGULARITY: f64 = 4.2;
/// A track of this diameter, in pixels, shows its shape half as well as a very large one does.
const HALF_RESOLVED_DIAMETER: f64 = 10.0;
/// Blobs and ragged masks could give any ratio. No estimate is less than this, which is that of a 5:1 flake.
const MIN_RATIO: f64 = 0.35;

/// The volume of a sphere.
pub fn sphere(diameter: f64) -> f64 {
    std::f64::consts::PI / 6.0 * diameter.powi(3)
}

/// What one track's clean sightings say about its shape.
#[derive(Clone, Copy, Default)]
pub struct ShapeEvidence {
    /// The logarithm of the ratio of the volume to the sphere's.
    log_ratio: f64,
    /// How far that can be trusted, from 0 to 1.
    weight: f64,
}

impl ShapeEvidence {
    /// `shortening` is the factor on lengths along the direction `angle_deg` that undoes motion blur.
    pub fn of(clean: &[&Sighting], diameter: f64, angle_deg: f64, shortening: f64) -> Self {
        if clean.is_empty() {
            return Self::default();
        }
        let log_ratio = |sighting: &&Sighting| {
            let [along, across, mixed] = sighting.moments_along(angle_deg);
            let mean = (shortening * shortening * along + across) / 2.0;
            let deviation = (mean - across).hypot(shortening * mixed);
            let aspect = ((mean + deviation) / (mean - deviation)).sqrt();
            // The steps of pixels give even a disc this much elongation and angularity.
            let elongation = aspect.ln() - 0.3 / sighting.equivalent_diameter;
            let angularity = 1.0 - sighting.ellipse_fill() - 1.1 / sighting.area as f64;
            -PER_ELONGATION * elongation - PER_ANGULARITY * angularity
        };
        let count = clean.len() as f64;
        let resolution = 1.0 / (1.0 + (HALF_RESOLVED_DIAMETER / diameter).powi(4));
        Self {
            log_ratio: (clean.iter().map(log_ratio).sum::<f64>() / count).max(MIN_RATIO.ln()),
            // Sightings of one tumble are much alike, so even many leave half of the say to the video's other objects.
            weight: 0.5 * resolution * count / (count + 2.0),
        }
    }

    /// The typical shape among some objects, by what the best seen of them show.
    pub fn pooled(all: impl Iterator<Item = Self> + Clone) -> Self {
        let total: f64 = all.clone().map(|one| one.weight.powi(2)).sum();
        let sum: f64 = all.map(|one| one.weight.powi(2) * one.log_ratio).sum();
        Self { log_ratio: sum / total.max(f64::MIN_POSITIVE), weight: 1.0 }
    }

    /// The ratio of the object's volume to the sphere's. As far as its own shape is not seen, it has the `typical` one.
    pub fn ratio(self, typical: Self) -> f64 {
        (self.weight * self.log_ratio + (1.0 - self.weight) * typical.log_ratio).min(0.0).exp()
    }
}

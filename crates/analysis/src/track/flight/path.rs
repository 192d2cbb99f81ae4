//! A Kalman filter of position, velocity and acceleration. Both axes share one covariance.

/// The share of its first uncertainty by which the acceleration may change in a frame.
const JERK: f64 = 0.1;

#[derive(Clone, Copy)]
pub struct Path {
    pub frame: i64,
    pub place: [f64; 2],
    pub velocity: [f64; 2],
    pub acceleration: [f64; 2],
    /// The upper triangle of the covariance, row by row.
    covariance: [f64; 6],
    jerk: f64,
    /// The share of the acceleration that fades in a frame, as drag slows the object.
    fading: f64,
}

impl Path {
    /// The velocity is unknown until a second place is seen.
    pub fn new(frame: i64, place: [f64; 2], variance: f64, acceleration: [f64; 2], acceleration_sd: f64) -> Self {
        let covariance = [variance, 0.0, 0.0, 1e7 * variance, 0.0, acceleration_sd * acceleration_sd];
        let jerk = (JERK * acceleration_sd).powi(2);
        Self { frame, place, velocity: [0.0; 2], acceleration, covariance, jerk, fading: 0.0 }
    }

    /// The same path, with an acceleration that never changes.
    pub fn steady(self) -> Self {
        Self { jerk: 0.0, ..self }
    }

    pub fn with_drag(self, drag: f64) -> Self {
        Self { fading: drag.clamp(0.0, 0.1), ..self }
    }

    pub fn variance(&self) -> f64 {
        self.covariance[0]
    }

    pub fn acceleration_variance(&self) -> f64 {
        self.covariance[5]
    }

    /// Predicts an earlier or a later frame.
    pub fn advance(&mut self, frame: i64) {
        let t = (frame - self.frame) as f64;
        let h = t * t / 2.0;
        for axis in 0..2 {
            self.place[axis] += self.velocity[axis] * t + self.acceleration[axis] * h;
            self.velocity[axis] += self.acceleration[axis] * t;
            self.acceleration[axis] *= (1.0 - self.fading * t).clamp(0.0, 2.0);
        }
        let [pp, pv, pa, vv, va, aa] = self.covariance;
        let row = [pp + t * pv + h * pa, pv + t * vv + h * va, pa + t * va + h * aa];
        self.covariance = [
            row[0] + t * row[1] + h * row[2],
            row[1] + t * row[2],
            row[2],
            vv + 2.0 * t * va + t * t * aa,
            va + t * aa,
            aa + self.jerk * t.abs(),
        ];
        self.frame = frame;
    }

    pub fn observe(&mut self, place: [f64; 2], variance: f64) {
        let [pp, pv, pa, vv, va, aa] = self.covariance;
        let [p, v, a] = [pp, pv, pa].map(|c| c / (pp + variance));
        for (axis, seen) in place.into_iter().enumerate() {
            let miss = seen - self.place[axis];
            self.place[axis] += p * miss;
            self.velocity[axis] += v * miss;
            self.acceleration[axis] += a * miss;
        }
        self.covariance = [p * variance, v * variance, a * variance, vv - v * pv, va - v * pa, aa - a * pa];
    }
}

//! One object in the view, and the shadow and reflection that it adds to a frame.

use super::conditions::{Conditions, Material};
use super::plane::Plane;
use super::random::Draw;
use super::solid::{Solid, Vector, dot, random_axis};
use crate::mask::Runs;
use itertools::Itertools;
use rand::Rng;
use std::f32::consts::TAU;

/// An object's shape, spin and looks. Lengths are in pixels, and times in frames.
#[derive(Clone)]
pub struct Body {
    pub solid: Solid,
    /// The diameter of the circle that has the area of the mean silhouette.
    pub diameter: f32,
    spin_axis: Vector,
    /// The spin, in radians a frame.
    pub spin: f32,
    /// The standard deviation of this object's defocus.
    defocus: f32,
    material: Material,
    albedo: f32,
    /// The waves that make frost and a rough outline, each as its wave vector, in radians a diameter, and its phase.
    waves: [[f32; 3]; 3],
    /// How sharply frost changes from dark to bright.
    frost_sharpness: f32,
}

/// Where an object is at mid-exposure, and how far it moves during the exposure.
#[derive(Clone, Copy)]
pub struct Pose {
    pub centre: [f32; 2],
    pub smear: [f32; 2],
    pub time: f32,
}

impl Body {
    /// Draws a shard or a drop, whose looks scatter around those of the video's material.
    pub fn random(diameter: f32, conditions: &Conditions, rng: &mut impl Rng) -> Self {
        let usual = &conditions.material;
        let is_drop = rng.random_bool(usual.drop_share);
        let material = Material {
            roughness: if is_drop { 0.0 } else { usual.roughness },
            opacity: usual.opacity * rng.uniform(0.82, 1.0),
            clearness: usual.clearness * rng.uniform(0.0, 1.0).sqrt(),
            rim: usual.rim * rng.log_uniform(0.6, 1.5),
            ..usual.clone()
        };
        let depth = rng.normal() * conditions.defocus;
        Self {
            solid: if is_drop { Solid::sphere() } else { Solid::shard(usual.flattening, rng) },
            diameter,
            spin_axis: random_axis(rng),
            spin: rng.log_uniform(0.03, 0.7),
            defocus: depth.hypot(conditions.least_defocus).min(4.5),
            material,
            albedo: rng.uniform(0.5, 1.0),
            waves: [(); 3].map(|()| {
                let [x, y] = rng.direction();
                let wave_number = rng.log_uniform(4.0, 25.0);
                [x * wave_number, y * wave_number, rng.uniform(0.0, TAU)]
            }),
            frost_sharpness: rng.log_uniform(0.5, 8.0),
        }
    }

    /// Draws the object into `light`, which is lit from the front by a share of `lamp`. Returns the pixels of its sharp
    /// silhouette at mid-exposure.
    pub fn draw(&self, pose: Pose, conditions: &Conditions, lamp: &Plane, light: &mut Plane) -> Runs {
        let solid = self.solid.rotated(self.spin_axis, self.spin * pose.time);
        let radius = self.diameter * (solid.reach() + 1.5 * self.material.roughness) + 1.0;
        let blur = 2.5 * (self.defocus + conditions.lens_blur) + 4.0 * f32::from(conditions.fringe > 0.0);
        // A sprite reaches beyond the frame only as far as blur can carry its light back in.
        let [columns, rows] = [0, 1].map(|axis| {
            let margin = blur + pose.smear[axis].abs() / 2.0 + 1.0;
            let first = (pose.centre[axis] - radius - margin).max(-margin);
            let end = (pose.centre[axis] + radius + margin + 1.0).min(light.size()[axis] as f32 + margin);
            first.floor() as i32..end as i32
        });
        let mut covered = Runs::default();
        if columns.is_empty() || rows.is_empty() {
            return covered;
        }
        let frame_size = light.size().map(|side| side as i32);
        let offset_in_frame = |column: i32, row: i32| {
            let is_inside = (0..frame_size[0]).contains(&column) && (0..frame_size[1]).contains(&row);
            is_inside.then(|| (row * frame_size[0] + column) as u32)
        };
        let pixels = || rows.clone().cartesian_product(columns.clone()).enumerate();
        let edges = solid.silhouette();
        let mut shadow = Plane::filled([columns.len(), rows.len()], 0.0);
        let mut reflection = shadow.clone();
        for (at, (row, column)) in pixels() {
            let x = (column as f32 - pose.centre[0]) / self.diameter;
            let y = (row as f32 - pose.centre[1]) / self.diameter;
            if (x * x + y * y) * self.diameter * self.diameter > radius * radius {
                continue;
            }
            let depth = self.depth_inside(&edges, [x, y]);
            // The cover of an object that is narrower than a pixel falls with its area.
            let cover = (depth + 0.5).clamp(0.0, 1.0) * self.diameter.min(1.0).powi(2);
            if cover > 0.0 {
                let [taken, reflected] = self.shade(&solid, [x, y], depth, conditions);
                shadow.values[at] = cover * taken;
                reflection.values[at] = cover * reflected;
            }
            if let Some(offset) = offset_in_frame(column, row).filter(|_| depth > 0.0) {
                covered.push(offset..offset + 1);
            }
        }
        // A speck between the centres of pixels still casts a shadow, so it has the nearest.
        let [column, row] = pose.centre.map(|at| at.round() as i32);
        if let Some(offset) = offset_in_frame(column, row).filter(|_| covered.area() == 0) {
            covered.push(offset..offset + 1);
        }

        let shadow = self.blurred(&shadow, pose, conditions);
        if conditions.front_light > 0.0 {
            reflection = self.blurred(&reflection, pose, conditions);
        }
        for (at, (row, column)) in pixels() {
            if let Some(offset) = offset_in_frame(column, row) {
                let reflected = conditions.front_light * lamp.values[offset as usize] * reflection.values[at];
                let pixel = &mut light.values[offset as usize];
                *pixel = (*pixel * (1.0 - shadow.values[at]) + reflected).max(0.0);
            }
        }
        covered
    }

    /// How many pixels inside the silhouette a point is. The point is in diameters from the centre.
    fn depth_inside(&self, edges: &[[f32; 3]], [x, y]: [f32; 2]) -> f32 {
        let to_edges = edges.iter().map(|[normal_x, normal_y, offset]| offset - normal_x * x - normal_y * y);
        let depth = to_edges.reduce(f32::min).unwrap_or_else(|| 0.5 - (x * x + y * y).sqrt());
        let roughness = self.material.roughness;
        let is_rough_here = roughness > 0.0 && depth.abs() < 0.25;
        self.diameter * if is_rough_here { depth + roughness * self.ripple([x, y]) / 2.0 } else { depth }
    }

    /// The sum of the object's waves at a point, from -3 to 3.
    fn ripple(&self, [x, y]: [f32; 2]) -> f32 {
        self.waves.iter().map(|[along_x, along_y, phase]| (along_x * x + along_y * y + phase).sin()).sum()
    }

    /// The share of the backlight that a point of the silhouette takes, and the share of the front light that it
    /// reflects. `depth` is its distance from the outline, in pixels.
    fn shade(&self, solid: &Solid, point: [f32; 2], depth: f32, conditions: &Conditions) -> [f32; 2] {
        let Material { opacity, clearness, rim, acceptance, frost, .. } = self.material;
        let [front, back] = normals_along_ray(solid, point);
        let frost =
            if frost > 0.0 { frost * (0.5 + self.frost_sharpness * self.ripple(point)).clamp(0.0, 1.0) } else { 0.0 };
        // Light that grazes the outline is totally reflected, so a clear object has a dark rim. Further in, the object
        // is a prism, which deflects light by the slopes of its two faces.
        let rim_width = (rim * self.diameter).max(0.8);
        let past_rim = ((depth / rim_width - 1.0) * 1.5 + 0.3).clamp(0.0, 1.0);
        let slopes = [0, 1].map(|axis| front[axis] / front[2].min(-0.05) - back[axis] / back[2].max(0.05));
        let collected =
            1.0 / (1.0 + ((slopes[0] * slopes[0] + slopes[1] * slopes[1]) / acceptance / acceptance).powi(2));
        let passed = clearness * past_rim * collected * (1.0 - frost);
        let facing = dot(front, conditions.front_light_direction).max(0.0);
        let glint = facing.powi(32);
        [opacity * (1.0 - passed), self.albedo * (0.5 + 0.5 * facing + glint) * (1.0 - 0.7 * frost)]
    }

    /// Applies the motion blur, the defocus and the lens to a sprite.
    fn blurred(&self, sprite: &Plane, pose: Pose, conditions: &Conditions) -> Plane {
        let moving = sprite.motion_blur(pose.smear);
        let soft = if conditions.has_disc_defocus && self.defocus > 0.5 {
            moving.disc_blur(2.0 * self.defocus).gaussian_blur(conditions.lens_blur)
        } else {
            moving.gaussian_blur(self.defocus.hypot(conditions.lens_blur))
        };
        if conditions.fringe == 0.0 {
            return soft;
        }
        let surround = soft.gaussian_blur(1.5);
        soft.zip(&surround, |own, surround| own + conditions.fringe * (own - surround))
    }
}

/// The normals where the ray along z through a point of the silhouette enters a solid, and where it leaves it.
fn normals_along_ray(solid: &Solid, [x, y]: [f32; 2]) -> [Vector; 2] {
    let z = (1.0 - 4.0 * (x * x + y * y)).max(0.0).sqrt();
    let mut normals = [[2.0 * x, 2.0 * y, -z], [2.0 * x, 2.0 * y, z]];
    let mut nearest = [f32::MAX; 2];
    for face in &solid.faces {
        let side = usize::from(face.normal[2] > 0.0);
        let distance = (face.offset - face.normal[0] * x - face.normal[1] * y) / face.normal[2].abs();
        if distance < nearest[side] {
            nearest[side] = distance;
            normals[side] = face.normal;
        }
    }
    normals
}

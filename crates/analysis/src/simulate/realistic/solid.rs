//! The 3-D shapes of simulated objects: convex polyhedra for shards and for the intact pellet, and spheres for drops.

use super::random::Draw;
use itertools::Itertools;
use rand::Rng;
use std::f32::consts::{PI, TAU};

pub type Vector = [f32; 3];

pub fn dot(a: Vector, b: Vector) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

fn unit(vector: Vector) -> Vector {
    vector.map(|component| component / dot(vector, vector).sqrt())
}

/// A unit vector that is equally likely to point in any direction.
pub fn random_axis(rng: &mut impl Rng) -> Vector {
    unit([(); 3].map(|()| rng.normal()))
}

/// Rotates a vector about a unit axis, by Rodrigues' formula.
fn rotate(vector: Vector, axis: Vector, angle: f32) -> Vector {
    let (sin, cos) = angle.sin_cos();
    let across = cross(axis, vector);
    let along = dot(axis, vector) * (1.0 - cos);
    [0, 1, 2].map(|i| vector[i] * cos + across[i] * sin + axis[i] * along)
}

/// A face's plane: the solid is where the dot product with `normal` is at most `offset`.
#[derive(Clone, Copy)]
pub struct Face {
    pub normal: Vector,
    pub offset: f32,
}

/// A convex solid around the origin, whose silhouette has the area of a circle of diameter 1, on average over all
/// directions. A solid with no faces is a sphere.
#[derive(Clone)]
pub struct Solid {
    pub faces: Vec<Face>,
    vertices: Vec<Vector>,
    pub volume: f32,
}

impl Solid {
    pub fn sphere() -> Self {
        Self { faces: vec![], vertices: vec![], volume: PI / 6.0 }
    }

    /// A piece of brittle fracture: a block that is cut by random cracks. Its middle and short axes are about
    /// `flattening` and its square times the long one. Crushed rock and ice have a flattening of about 0.7.
    pub fn shard(flattening: f32, rng: &mut impl Rng) -> Self {
        let middle = flattening.powf(rng.uniform(0.0, 2.0));
        let axes = [1.0, middle, middle * flattening.powf(rng.uniform(0.0, 2.0))];
        let block = (0..6).map(|side| Face {
            normal: [0, 1, 2].map(|axis| f32::from(axis == side / 2) * if side % 2 == 0 { 1.0 } else { -1.0 }),
            offset: 1.5,
        });
        let cracks = rng.random_range(4..14);
        let cracks = (0..cracks).map(|_| Face { normal: random_axis(rng), offset: rng.uniform(0.6, 1.1) });
        let squeezed = block.chain(cracks).map(|Face { normal, offset }| {
            let normal = [0, 1, 2].map(|i| normal[i] / axes[i]);
            Face { normal: unit(normal), offset: offset / dot(normal, normal).sqrt() }
        });
        Self::polyhedron(squeezed.collect()).rotated(random_axis(rng), rng.uniform(0.0, TAU))
    }

    /// A cylinder along x, which is `aspect` times as long as it is wide.
    pub fn cylinder(aspect: f32) -> Self {
        const SIDES: u8 = 20;
        let side = |i: u8| {
            let (sin, cos) = (TAU * f32::from(i) / f32::from(SIDES)).sin_cos();
            Face { normal: [0.0, cos, sin], offset: 1.0 }
        };
        let ends = [-1.0, 1.0].map(|x| Face { normal: [x, 0.0, 0.0], offset: aspect });
        Self::polyhedron((0..SIDES).map(side).chain(ends).collect())
    }

    /// Builds the solid that some planes enclose, with its centre of mass moved to the origin.
    fn polyhedron(planes: Vec<Face>) -> Self {
        let corner = |(a, b, c): (&Face, &Face, &Face)| {
            let terms =
                [(a, b, c), (b, c, a), (c, a, b)].map(|(a, b, c)| cross(b.normal, c.normal).map(|v| v * a.offset));
            let determinant = dot(a.normal, cross(b.normal, c.normal));
            let point = [0, 1, 2].map(|i| (terms[0][i] + terms[1][i] + terms[2][i]) / determinant);
            let is_inside = planes.iter().all(|face| dot(face.normal, point) <= face.offset + 1e-4);
            (determinant.abs() > 1e-4 && is_inside).then_some(point)
        };
        let vertices = planes.iter().tuple_combinations().filter_map(corner).collect_vec();
        let mut faces = Vec::new();
        let mut surface = 0.0;
        let mut volume = 0.0;
        let mut moment = [0.0; 3];
        for face in planes {
            let corners = corners_of(face, &vertices);
            for (&b, &c) in corners.iter().skip(1).tuple_windows() {
                let a = corners[0];
                let tetrahedron = dot(a, cross(b, c)).abs() / 6.0;
                surface += 3.0 * tetrahedron / face.offset;
                volume += tetrahedron;
                moment = [0, 1, 2].map(|i| moment[i] + tetrahedron * (a[i] + b[i] + c[i]) / 4.0);
            }
            faces.extend((corners.len() >= 3).then_some(face));
        }
        let centre = moment.map(|moment| moment / volume);
        // By Cauchy's theorem, a convex solid's mean silhouette has a quarter of the area of its surface.
        let scale = (PI / surface).sqrt();
        let moved = |Face { normal, offset }| Face { normal, offset: (offset - dot(normal, centre)) * scale };
        Self {
            faces: faces.into_iter().map(moved).collect(),
            vertices: vertices.iter().map(|vertex| [0, 1, 2].map(|i| (vertex[i] - centre[i]) * scale)).collect(),
            volume: volume * scale.powi(3),
        }
    }

    pub fn rotated(&self, axis: Vector, angle: f32) -> Self {
        Self {
            faces: self.faces.iter().map(|&face| Face { normal: rotate(face.normal, axis, angle), ..face }).collect(),
            vertices: self.vertices.iter().map(|&vertex| rotate(vertex, axis, angle)).collect(),
            volume: self.volume,
        }
    }

    /// The furthest that the silhouette along z reaches from the origin.
    pub fn reach(&self) -> f32 {
        self.vertices.iter().map(|[x, y, _]| x.hypot(*y)).fold(0.5, f32::max)
    }

    /// The edges of the silhouette along z, each as its outward normal's x and y and its distance from the origin.
    pub fn silhouette(&self) -> Vec<[f32; 3]> {
        let points = self.vertices.iter().map(|&[x, y, _]| [f64::from(x), f64::from(y)]).collect_vec();
        let edge = |([ax, ay], [bx, by]): ([f64; 2], [f64; 2])| {
            let length = (bx - ax).hypot(by - ay);
            (length > 1e-4).then(|| [by - ay, ax - bx, ax * by - ay * bx].map(|term| (term / length) as f32))
        };
        crate::mask::hull::convex_hull(points).into_iter().circular_tuple_windows().filter_map(edge).collect()
    }
}

/// The vertices that lie on a face, in order around it.
fn corners_of(face: Face, vertices: &[Vector]) -> Vec<Vector> {
    let corners = vertices.iter().filter(|&&vertex| dot(face.normal, vertex) > face.offset - 2e-4).collect_vec();
    let middle = [0, 1, 2].map(|i| corners.iter().map(|corner| corner[i]).sum::<f32>() / corners.len() as f32);
    let first_axis = unit(cross(face.normal, [0.36, 0.48, 0.8]));
    let second_axis = cross(face.normal, first_axis);
    let angle = |corner: &Vector| {
        let spoke = [0, 1, 2].map(|i| corner[i] - middle[i]);
        dot(spoke, second_axis).atan2(dot(spoke, first_axis))
    };
    corners.into_iter().copied().sorted_by(|a, b| angle(a).total_cmp(&angle(b))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    #[test]
    fn a_shards_volume_and_mean_silhouette_equal_counts_of_random_points() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..5 {
            let shard = Solid::shard(0.7, &mut rng);
            let mut in_solid = 0.0;
            let mut in_silhouette = 0.0;
            for _ in 0..200 {
                let axes = [(); 3].map(|()| random_axis(&mut rng));
                let turned = axes.iter().fold(shard.clone(), |solid, &axis| solid.rotated(axis, rng.uniform(0.0, TAU)));
                let edges = turned.silhouette();
                for _ in 0..2000 {
                    let point = [(); 3].map(|()| rng.uniform(-1.25, 1.25));
                    in_solid += f32::from(turned.faces.iter().all(|face| dot(face.normal, point) < face.offset));
                    in_silhouette +=
                        f32::from(edges.iter().all(|[x, y, offset]| x * point[0] + y * point[1] < *offset));
                }
            }
            assert!((in_solid / 400_000.0 * 2.5f32.powi(3) / shard.volume - 1.0).abs() < 0.04);
            assert!((in_silhouette / 400_000.0 * 2.5f32.powi(2) / (PI / 4.0) - 1.0).abs() < 0.05);
        }
    }
}

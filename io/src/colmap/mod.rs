//! Databases for [COLMAP](https://colmap.github.io)'s geometric verifier and mapper.

mod camera;

use std::path::Path;

use ndarray::ArrayView2;
use rusqlite::{Connection, params};

pub use camera::Camera;

use crate::error::{At, Problem};
use crate::features::{check_shapes, for_colmap};
use crate::output::Pending;
use crate::ownership::APPLICATION_ID;
use crate::{Error, Result};

/// The tables as COLMAP 3.8 has them. Later versions add what they need when they open the file.
/// It is written once and then renamed, so it needs no journal.
const SCHEMA: &str = "
    PRAGMA journal_mode = OFF;
    BEGIN;
    CREATE TABLE cameras (
        camera_id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, model INTEGER NOT NULL,
        width INTEGER NOT NULL, height INTEGER NOT NULL, params BLOB,
        prior_focal_length INTEGER NOT NULL);
    CREATE TABLE images (
        image_id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, name TEXT NOT NULL UNIQUE,
        camera_id INTEGER NOT NULL REFERENCES cameras,
        prior_qw REAL, prior_qx REAL, prior_qy REAL, prior_qz REAL,
        prior_tx REAL, prior_ty REAL, prior_tz REAL);
    CREATE TABLE keypoints (
        image_id INTEGER PRIMARY KEY NOT NULL REFERENCES images ON DELETE CASCADE,
        rows INTEGER NOT NULL, cols INTEGER NOT NULL, data BLOB);
    CREATE TABLE descriptors (
        image_id INTEGER PRIMARY KEY NOT NULL REFERENCES images ON DELETE CASCADE,
        rows INTEGER NOT NULL, cols INTEGER NOT NULL, data BLOB);
    CREATE TABLE matches (
        pair_id INTEGER PRIMARY KEY NOT NULL, rows INTEGER NOT NULL, cols INTEGER NOT NULL,
        data BLOB);
    CREATE TABLE two_view_geometries (
        pair_id INTEGER PRIMARY KEY NOT NULL, rows INTEGER NOT NULL, cols INTEGER NOT NULL,
        data BLOB, config INTEGER NOT NULL, F BLOB, E BLOB, H BLOB, qvec BLOB, tvec BLOB);
";
/// COLMAP's number for the camera model `SIMPLE_RADIAL`.
const SIMPLE_RADIAL: u8 = 2;
/// The id of a pair is its lower id times this, plus its higher.
const PAIR_BASE: usize = i32::MAX as usize;

/// A new database. It takes its name, in place of any older one, when it is finished.
pub struct Database {
    connection: Connection,
    pending: Pending,
    cameras: Vec<Camera>,
    /// The features of each image.
    counts: Vec<usize>,
}

impl Database {
    /// Begins a database without images.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut log = path.as_os_str().to_owned();
        log.push("-wal");
        if std::fs::metadata(log).is_ok_and(|metadata| metadata.len() > 0) {
            // SQLite would replay the old database's log into the new one.
            return Err(Error::of_kind(
                std::io::ErrorKind::ResourceBusy,
                path,
                "it is open in COLMAP, or was left so; close that, or choose another name",
            ));
        }
        let (pending, _) = Pending::create(path)?;
        let connection = pending.open_by_path(|hidden| Connection::open(hidden)).at(path)?;
        connection.execute_batch(SCHEMA).at(path)?;
        connection.pragma_update(None, "application_id", APPLICATION_ID).at(path)?;
        Ok(Self { connection, pending, cameras: Vec::new(), counts: Vec::new() })
    }

    /// Adds an image and gives its number, from 0. `name` is its path from COLMAP's image folder,
    /// with `/`. Keypoints are rows of x, y, sigma, angle and response, in cubelens's pixels.
    ///
    /// Photos share a camera where their EXIF data names the same one at the same zoom.
    pub fn add_image(
        &mut self,
        name: &str,
        camera: &Camera,
        keypoints: ArrayView2<'_, f32>,
        descriptors: ArrayView2<'_, u8>,
    ) -> Result<usize> {
        let mut insert = || -> Result<usize, Problem> {
            check_shapes(keypoints, descriptors)?;
            let camera = self.camera_id(camera)?;
            let id = self.counts.len() + 1;
            let count = keypoints.nrows();
            let points: Vec<u8> =
                keypoints.outer_iter().flat_map(for_colmap).flat_map(f32::to_le_bytes).collect();
            let bytes: Vec<u8> = descriptors.iter().copied().collect();
            self.connection.execute(
                "INSERT INTO images (image_id, name, camera_id) VALUES (?, ?, ?)",
                params![id, name, camera],
            )?;
            self.connection
                .execute("INSERT INTO keypoints VALUES (?, ?, 4, ?)", params![id, count, points])?;
            self.connection.execute(
                "INSERT INTO descriptors VALUES (?, ?, 128, ?)",
                params![id, count, bytes],
            )?;
            self.counts.push(count);
            Ok(id - 1)
        };
        insert().at(&self.pending.destination)
    }

    fn camera_id(&mut self, camera: &Camera) -> Result<usize, Problem> {
        if let Some(index) = self.cameras.iter().position(|known| known.is(camera)) {
            return Ok(index + 1);
        }
        let id = self.cameras.len() + 1;
        let parameters = camera.parameters().map(f64::to_le_bytes);
        let is_known = camera.focal_length().is_some();
        self.connection.execute(
            "INSERT INTO cameras VALUES (?, ?, ?, ?, ?, ?)",
            params![
                id,
                SIMPLE_RADIAL,
                camera.width,
                camera.height,
                parameters.as_flattened(),
                is_known
            ],
        )?;
        self.cameras.push(camera.clone());
        Ok(id)
    }

    /// Adds the matches between two images, the lower number first, as pairs of their features' rows.
    pub fn add_matches(
        &mut self,
        [first, second]: [usize; 2],
        matches: &[[usize; 2]],
    ) -> Result<()> {
        let path = &self.pending.destination;
        let exists =
            |rows: &[usize; 2]| rows[0] < self.counts[first] && rows[1] < self.counts[second];
        if first >= second || second >= self.counts.len() || !matches.iter().all(exists) {
            return Err(Error::new(
                path,
                format!("the matches do not suit images {first} and {second}"),
            ));
        }
        let rows: Vec<u8> = matches
            .as_flattened()
            .iter()
            .flat_map(|&number| (number as u32).to_le_bytes())
            .collect();
        let pair = (first + 1) * PAIR_BASE + second + 1;
        self.connection
            .execute("INSERT INTO matches VALUES (?, ?, 2, ?)", params![pair, matches.len(), rows])
            .at(path)
            .map(drop)
    }

    /// Completes the file.
    pub fn finish(self) -> Result<()> {
        let path = &self.pending.destination;
        self.connection.execute_batch("COMMIT").at(path)?;
        self.connection.close().map_err(|(_, error)| error).at(path)?;
        self.pending.commit()
    }
}

//! An image far larger than memory, as tiles with a derived preview pyramid.
//!
//! Run it with `cargo run --release --example tiled_image`. It writes `preview.png`.

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tarn::{Database, Map, Object, Options, Partition, Read, Ref, Result, Root, Write};

/// The side of a tile, in pixels.
const SIDE: usize = 256;
/// How many tiles are on a side of the image, and then of each level of the preview.
const TILES: [u32; 5] = [64, 8, 4, 2, 1];
const LEVELS: usize = TILES.len() - 1;

/// glibc's allocator would keep for each thread what it frees, and so take far more than the budget.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static COMPUTED: AtomicUsize = AtomicUsize::new(0);

type Place = (u32, u32);

#[derive(Serialize, Deserialize)]
struct Image {
    tiles: Map<Place, Tile>,
}

impl Object for Image {
    const NAME: &str = "Image";
}

impl Root for Image {}

/// Red, green and blue bytes, row after row.
#[derive(PartialEq, Serialize, Deserialize)]
struct Tile(ByteBuf);

impl Tile {
    /// A gradient under noise, which differs for each coat of paint.
    fn painted((x, y): Place, coat: u64) -> Tile {
        let mut pixels = vec![0; SIDE * SIDE * 3];
        fastrand::Rng::with_seed(coat << 32 | u64::from(x << 16 | y)).fill(&mut pixels);
        let colour = [x * 3, y * 3, (x ^ y) * 3].map(|it| it as u8);
        for (byte, colour) in pixels.iter_mut().zip(colour.iter().cycle()) {
            *byte = colour + *byte / 4;
        }
        Tile(pixels.into())
    }

    /// Shrinks the tile by `factor` into its part of a tile of the next level.
    fn shrink_into(&self, out: &mut [u8], (left, top): Place, factor: usize) {
        let side = SIDE / factor;
        let mut sums = vec![0; side * side * 3];
        for (at, pixel) in self.0.chunks(3).enumerate() {
            let sum = &mut sums[(at / SIDE / factor * side + at % SIDE / factor) * 3..];
            sum.iter_mut().zip(pixel).for_each(|(sum, &byte)| *sum += usize::from(byte));
        }
        for (row, sums) in sums.chunks(side * 3).enumerate() {
            let out = &mut out[((top as usize * side + row) * SIDE + left as usize * side) * 3..];
            out.iter_mut().zip(sums).for_each(|(out, sum)| *out = (sum / factor / factor) as u8);
        }
    }
}

fn places(side: u32) -> impl Iterator<Item = Place> {
    (0..side).flat_map(move |x| (0..side).map(move |y| (x, y)))
}

/// One tile of the preview. Tarn learns what it depends on from what it reads.
fn preview(read: &Read, (image, level, (x, y)): (Ref<Image>, usize, Place)) -> Result<Tile> {
    COMPUTED.fetch_add(1, Relaxed);
    let (factor, mut pixels) = (TILES[level - 1] / TILES[level], vec![0; SIDE * SIDE * 3]);
    for part in places(factor) {
        let place = (x * factor + part.0, y * factor + part.1);
        let tile = match level {
            1 => image.load(read)?.tiles.get(read, &place)?,
            _ => Some(read.derive(preview, (image, level - 1, place))?),
        };
        tile.inspect(|tile| tile.shrink_into(&mut pixels, part, factor as usize));
    }
    Ok(Tile(pixels.into()))
}

fn paint(write: &mut Write, image: Ref<Image>, place: Place, coat: u64) -> Result<()> {
    image.load(write)?.tiles.insert(write, &place, &Tile::painted(place, coat))
}

/// Returns how many tiles it painted before it was told to stop.
fn repaint(database: &Database, image: &Partition<Image>, stop: &AtomicBool) -> Result<u64> {
    let (mut random, mut coat) = (fastrand::Rng::with_seed(1), 0);
    while !stop.load(Relaxed) {
        let place = (random.u32(..TILES[0]), random.u32(..TILES[0]));
        coat += 1;
        database.write(image, |write| paint(write, image.root(), place, coat))?;
    }
    Ok(coat)
}

/// Returns how many tiles there are, all of which must have the first coat.
fn check_tiles(read: &Read, image: Ref<Image>) -> Result<usize> {
    image.load(read)?.tiles.iter(read)?.try_fold(0, |count, entry| match entry? {
        (place, tile) if *tile == Tile::painted(place, 0) => Ok(count + 1),
        (place, _) => Err(tarn::Error::custom(format!("tile {place:?} is from a later state"))),
    })
}

fn write_png(
    read: &Read,
    image: Ref<Image>,
    path: &str,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let side = TILES[1] as usize * SIDE;
    let mut pixels = vec![0; side * side * 3];
    for (x, y) in places(TILES[1]) {
        for (row, bytes) in read.derive(preview, (image, 1, (x, y)))?.0.chunks(SIDE * 3).enumerate()
        {
            let start = ((y as usize * SIDE + row) * side + x as usize * SIDE) * 3;
            pixels[start..][..bytes.len()].copy_from_slice(bytes);
        }
    }
    let mut encoder =
        png::Encoder::new(BufWriter::new(File::create(path)?), side as u32, side as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    Ok(writer.finish()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let database = Database::open_with(&folder, &Options::default().memory(160 << 20))?;
    let partition = database.partition("image", |write| Ok(Image { tiles: Map::new(write)? }))?;
    let image = partition.root();
    for place in places(TILES[0]) {
        database.write(&partition, |write| paint(write, image, place, 0))?;
    }
    println!("Stored {0} x {0} pixels.", TILES[0] as usize * SIDE);

    database.read(|read| {
        let stop = AtomicBool::new(false);
        let (checked, repainted) = std::thread::scope(|scope| {
            let painter = scope.spawn(|| repaint(&database, &partition, &stop));
            let checked = check_tiles(read, image);
            stop.store(true, Relaxed);
            (checked, painter.join().expect("the painter panicked"))
        });
        println!(
            "Read {} tiles while {} were repainted. None was from a later state.",
            checked?, repainted?
        );
        write_png(read, image, "preview.png").map_err(tarn::Error::custom)
    })?;
    println!("Wrote that snapshot's preview to preview.png.");

    let top = |read: &Read| read.derive(preview, (image, LEVELS, (0, 0)));
    database.read(top)?;
    database.write(&partition, |write| paint(write, image, (17, 42), u32::MAX.into()))?;
    COMPUTED.store(0, Relaxed);
    database.read(top)?;
    println!("One changed tile recomputed {COMPUTED:?} derived values, in {LEVELS} levels.");

    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    if let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
        println!("Peak resident memory: {}.", peak.trim());
    }
    Ok(database.close()?)
}

//! As split.c.
use std::hint::black_box;

extern "C" {
    fn clock_gettime(clock: i32, now: *mut [i64; 2]) -> i32;
}

fn used() -> f64 {
    const THREAD_CPU: i32 = 3;
    let mut now = [0; 2];
    unsafe { clock_gettime(THREAD_CPU, &mut now) };
    now[0] as f64 + now[1] as f64 / 1e9
}

#[inline(never)]
fn churn(mut state: u64) {
    for i in 0..300_000 {
        state = black_box(state.wrapping_mul(31).wrapping_add(i));
    }
}

// The seeds differ so that the compiler does not merge the two.
macro_rules! phase {
    ($name:ident, $seed:expr) => {
        #[inline(never)]
        fn $name(seconds: f64) -> f64 {
            let start = used();
            while used() - start < seconds {
                churn($seed);
            }
            used() - start
        }
    };
}
phase!(heavy, 1);
phase!(light, 2);

fn main() {
    let seconds: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let split = format!("{{\"heavy\": {}, \"light\": {}}}\n", heavy(0.6 * seconds), light(0.4 * seconds));
    std::fs::write("split-rust.json", split).unwrap();
}

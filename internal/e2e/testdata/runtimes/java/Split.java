package work;

import java.io.File;
import java.io.PrintWriter;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/**
 * Split STEP...: takes each step in turn.
 *
 * <p>"recorded" works until a recording runs, "split=N" spends N ms in three methods by turns and
 * leaves their true CPU in split.json, "phases=N" does so with one long turn each, "hoard" keeps 64 MiB
 * and allocates as much again, "settle" has the window closed, "until=FILE" works until the file appears,
 * and "say=TEXT" prints on both streams.
 */
public class Split {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static final byte[][] KEPT = new byte[1024][];
    static volatile long result;
    static volatile Object garbage;

    static long mix(int rounds) {
        long x = result;
        for (int i = 0; i < rounds; i++) {
            x = x * 31 + i ^ x >>> 7;
        }
        return x;
    }

    /** Goes by both clocks, because on a busy host gVisor's CPU clock runs fast. */
    static double burn(long milliseconds) {
        long start = THREADS.getCurrentThreadCpuTime(), now, began = System.nanoTime();
        do {
            result = mix(2_000_000);
            now = THREADS.getCurrentThreadCpuTime();
        } while (Math.min(now - start, System.nanoTime() - began) < milliseconds * 1_000_000);
        return (now - start) / 1e9;
    }

    static double first(long milliseconds) { return burn(milliseconds); }

    static double second(long milliseconds) { return burn(milliseconds); }

    static double third(long milliseconds) { return burn(milliseconds); }

    static void split(long milliseconds) throws Exception {
        double first = 0, second = 0, third = 0;
        while (first + second + third < milliseconds / 1e3) {
            first += first(240);
            second += second(120);
            third += third(40);
        }
        leave(first, second, third);
    }

    static void phases(long milliseconds) throws Exception {
        settle();
        double first = first(milliseconds / 2);
        settle();
        double second = second(milliseconds / 3);
        settle();
        double third = third(milliseconds / 6);
        settle();
        leave(first, second, third);
    }

    /**
     * Asks its caller to close the window, and waits for a byte. One that closed by itself just after a
     * change of phase would put the new phase down to the old.
     */
    static void settle() throws Exception {
        Thread.sleep(1200);
        System.out.println("flush");
        System.in.read();
    }

    static void leave(double first, double second, double third) throws Exception {
        try (PrintWriter out = new PrintWriter("split.json")) {
            out.print("{\"first\":" + first + ",\"second\":" + second + ",\"third\":" + third + "}");
        }
    }

    static void hoard() throws Exception {
        for (int i = 0; i < KEPT.length; i++) {
            garbage = new byte[64 << 10];
            KEPT[i] = new byte[64 << 10];
            if (i % 16 == 0) {
                Thread.sleep(10); // JFR limits its samples in each stretch of time.
            }
        }
        System.gc();
    }

    /** JFR starts this thread last, to end a recording that has a duration. */
    static boolean recorded() {
        ThreadGroup top = Thread.currentThread().getThreadGroup().getParent();
        Thread[] all = new Thread[64];
        for (int i = top.enumerate(all) - 1; i >= 0; i--) {
            if (all[i].getName().equals("JFR Recording Scheduler")) {
                return true;
            }
        }
        return false;
    }

    /** Rests between bursts, so that a slow machine does not make the wait dear. */
    static void potter() throws Exception {
        if (THREADS.getCurrentThreadCpuTime() > 20e9) {
            throw new IllegalStateException("waited too long");
        }
        burn(20);
        Thread.sleep(20);
    }

    public static void main(String[] steps) throws Exception {
        for (String step : steps) {
            String argument = step.substring(step.indexOf('=') + 1);
            if (step.equals("recorded")) {
                while (!recorded()) {
                    potter();
                }
            } else if (step.equals("hoard")) {
                hoard();
            } else if (step.equals("settle")) {
                settle();
            } else if (step.startsWith("split=")) {
                split(Long.parseLong(argument));
            } else if (step.startsWith("phases=")) {
                phases(Long.parseLong(argument));
            } else if (step.startsWith("until=")) {
                while (!new File(argument).exists()) {
                    potter();
                }
            } else {
                System.out.println(argument);
                System.err.println(argument);
            }
        }
    }
}

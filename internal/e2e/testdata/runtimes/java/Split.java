package work;

import java.io.File;
import java.io.PrintWriter;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/**
 * Split STEP...: takes each step in turn.
 *
 * <p>"recorded" works until a recording runs, "split=N" spends N ms in three methods and leaves their
 * true CPU in split.json, "hoard" keeps 64 MiB and allocates more, "until=FILE" works until the file
 * appears, and "say=TEXT" prints on both streams.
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

    static double burn(long milliseconds) {
        long start = THREADS.getCurrentThreadCpuTime(), now;
        do {
            result = mix(2_000_000);
            now = THREADS.getCurrentThreadCpuTime();
        } while (now - start < milliseconds * 1_000_000);
        return (now - start) / 1e9;
    }

    static double first(long milliseconds) { return burn(milliseconds); }

    static double second(long milliseconds) { return burn(milliseconds); }

    static double third(long milliseconds) { return burn(milliseconds); }

    static void split(long milliseconds) throws Exception {
        double first = 0, second = 0, third = 0;
        while (first + second + third < milliseconds / 1e3) {
            first += first(190);
            second += second(130);
            third += third(70);
        }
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
            } else if (step.startsWith("split=")) {
                split(Long.parseLong(argument));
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

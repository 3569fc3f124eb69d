/** Spins for a second of its own CPU time. */
public class Spin {
    static long sink;

    static void spin() {
        for (int i = 0; i < 1_000_000; i++) {
            sink = sink * 31 + i % 7;
        }
    }

    public static void main(String[] args) {
        var clocks = java.lang.management.ManagementFactory.getThreadMXBean();
        for (long until = clocks.getCurrentThreadCpuTime() + 1_000_000_000L; clocks.getCurrentThreadCpuTime() < until; ) {
            spin();
        }
    }
}

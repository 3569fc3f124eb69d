import java.util.HashMap;

/** Spin ROUNDS: computes and allocates. */
public class Spin {
    static long multiply(long x) {
        var counts = new HashMap<Long, Integer>();
        for (int i = 0; i < 100_000; i++) {
            x = x * 6364136223846793005L + 1;
            counts.merge(x >>> 54, 1, Integer::sum);
        }
        return x + counts.size();
    }

    public static void main(String[] args) {
        long x = 1;
        for (int rounds = Integer.parseInt(args[0]); rounds > 0; rounds--) {
            x = multiply(x);
        }
        System.out.println(x);
    }
}

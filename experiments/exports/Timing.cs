// Prints the microseconds of a decision in each of several rounds, and the bytes that all of them allocated.
using System;
using System.Diagnostics;
using System.Linq;

static class Timing
{
    const int Rounds = 15, Decisions = 10000, Observations = 256;

    static void Main()
    {
        var random = new Random(0);
        var observations = new float[Observations][];
        for (int i = 0; i < Observations; i++)
            observations[i] = Enumerable.Range(0, Policy.ObservationSize).Select(_ => (float)(2 * random.NextDouble() - 1)).ToArray();
        var policy = new Policy();
        long bytes = 0;
        for (int round = 0; round < Rounds; round++)
        {
            var watch = Stopwatch.StartNew();
            long before = GC.GetAllocatedBytesForCurrentThread();
            for (int i = 0; i < Decisions; i++) policy.Act(observations[i % Observations]);
            bytes += GC.GetAllocatedBytesForCurrentThread() - before;
            Console.WriteLine((1000 * watch.Elapsed.TotalMilliseconds / Decisions).ToString(System.Globalization.CultureInfo.InvariantCulture));
        }
        Console.WriteLine(bytes);
    }
}

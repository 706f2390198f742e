import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.RichFilterFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;

/** A cluster with a healthy job and four faulty ones, for doctor.rs. It prints its URL once they are submitted. */
public final class FlinkPatients {
    public static void main(String[] args) throws Exception {
        Map<String, String> settings = new HashMap<>();
        for (String key : new String[] {"rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host"}) {
            settings.put(key, "127.0.0.1");
        }
        settings.put("rest.bind-port", "0");
        settings.put("security.delegation.tokens.enabled", "false");
        settings.put("restart-strategy.type", "fixed-delay");
        settings.put("restart-strategy.fixed-delay.attempts", "999");
        settings.put("taskmanager.memory.network.max", "256mb");
        settings.put("taskmanager.memory.network.min", "256mb");
        settings.put("taskmanager.memory.segment-size", "4kb");
        Configuration config = Configuration.fromMap(settings);
        MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(config).setCommonBindAddress("127.0.0.1").setNumSlotsPerTaskManager(10).build());
        cluster.start();

        for (String name : new String[] {"healthy", "slow", "skewed", "stalled", "crashing"}) {
            StreamExecutionEnvironment env = new StreamExecutionEnvironment(config).setParallelism(2);
            DataStream<Long> numbers = env
                    .fromSource(new DataGeneratorSource<>(n -> n, Long.MAX_VALUE, RateLimiterStrategy.perSecond(2000), Types.LONG),
                            WatermarkStrategy.noWatermarks(), "Numbers")
                    .filter(new Silence(name.equals("stalled")))
                    .assignTimestampsAndWatermarks(WatermarkStrategy.<Long>forMonotonousTimestamps()
                            .withTimestampAssigner((n, old) -> System.currentTimeMillis()));
            numbers.keyBy(n -> n % 10, Types.LONG).window(TumblingEventTimeWindows.of(Duration.ofSeconds(1)))
                    .reduce(Long::max).sinkTo(new DiscardingSink<>());
            numbers.keyBy(n -> name.equals("skewed") && n % 10 > 0 ? 7 : n, Types.LONG)
                    .map(n -> work(name, n), Types.LONG).name("Work").sinkTo(new DiscardingSink<>());
            var graph = env.getStreamGraph();
            graph.setJobName(name);
            cluster.submitJob(graph.getJobGraph()).get();
        }
        System.out.println(cluster.getRestAddress().get());
        System.in.read();
        System.exit(0);
    }

    static long work(String job, long n) throws Exception {
        if (job.equals("crashing")) {
            throw new IllegalStateException("no route");
        } else if (job.equals("slow") || job.equals("skewed")) {
            Thread.sleep(2);
        }
        return n;
    }

    /** Leaves the second subtask with no records. */
    static final class Silence extends RichFilterFunction<Long> {
        private final boolean isOn;

        Silence(boolean isOn) {
            this.isOn = isOn;
        }

        @Override
        public boolean filter(Long n) {
            return !isOn || getRuntimeContext().getTaskInfo().getIndexOfThisSubtask() == 0;
        }
    }
}

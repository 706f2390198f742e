import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkGenerator;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** Flink's side of against_flink.rs. Its arguments are the watermarks' delay, the cases' file and the results' file. */
public final class FlinkResults {
    private static final Queue<String> RESULTS = new ConcurrentLinkedQueue<>();

    public static final class Event {
        public long id, key, time;
    }

    public static void main(String[] args) throws Exception {
        Map<String, String> settings = new HashMap<>(Map.of("rest.bind-port", "0", "jobmanager.rpc.port", "0",
                "security.delegation.tokens.enabled", "false", "taskmanager.memory.network.min", "256 mb",
                "taskmanager.memory.network.max", "256 mb"));
        for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
            settings.put(key, "127.0.0.1");
        }
        Configuration config = Configuration.fromMap(settings);
        StreamExecutionEnvironment env = new StreamExecutionEnvironment(config).setParallelism(2);
        Map<String, List<Event>> events = new HashMap<>();
        Map<String, KeyedStream<Event, Long>> streams = new HashMap<>();
        for (String line : Files.readAllLines(Path.of(args[1]))) {
            String[] words = line.split(" ");
            long[] n = Arrays.stream(words).filter(word -> word.matches("-?\\d+")).mapToLong(Long::parseLong).toArray();
            if (words[0].equals("event")) {
                Event event = new Event();
                event.id = n[0];
                event.key = n[1];
                event.time = n[2];
                events.computeIfAbsent(words[1], name -> new ArrayList<>()).add(event);
                continue;
            }
            events.forEach((name, all) -> streams.computeIfAbsent(name, unused -> keyed(env, all, Long.parseLong(args[0]))));
            KeyedStream<Event, Long> unruly = streams.get("unruly");
            switch (words[0]) {
                case "grid" -> windows(line, unruly, n[0], n[1] == n[2]
                        ? TumblingEventTimeWindows.of(ms(n[1]), ms(n[3]))
                        : SlidingEventTimeWindows.of(ms(n[1]), ms(n[2]), ms(n[3])));
                case "gap" -> windows(line, unruly, n[0], EventTimeSessionWindows.withGap(ms(n[1])));
                case "join" -> report(line, streams.get("left").intervalJoin(streams.get("right"))
                        .between(ms(n[0]), ms(n[1])).process(new Pairs()));
                default -> report(line, unruly.process(new Alarms()));
            }
        }
        try (MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(config).setCommonBindAddress("127.0.0.1").setNumSlotsPerTaskManager(2).build())) {
            cluster.start();
            cluster.executeJobBlocking(env.getStreamGraph().getJobGraph());
        }
        Files.write(Path.of(args[2]), RESULTS);
    }

    private static Duration ms(long millis) {
        return Duration.ofMillis(millis);
    }

    private static KeyedStream<Event, Long> keyed(StreamExecutionEnvironment env, List<Event> events, long delay) {
        WatermarkStrategy<Event> watermarks = context -> new AfterEachEvent(delay);
        return env.fromData(events).setParallelism(1)
                .assignTimestampsAndWatermarks(watermarks.withTimestampAssigner((event, old) -> event.time)).setParallelism(1)
                .keyBy(event -> event.key, Types.LONG);
    }

    private static void report(String name, DataStream<String> results) {
        results.map(result -> RESULTS.add(name + ": " + result));
    }

    private static void windows(String name, KeyedStream<Event, Long> events, long lateness, WindowAssigner<Object, TimeWindow> windows) {
        OutputTag<Event> late = new OutputTag<>("late", TypeInformation.of(Event.class));
        var rows = events.window(windows).allowedLateness(ms(lateness)).sideOutputLateData(late).process(new Rows());
        report(name, rows);
        report(name, rows.getSideOutput(late).map(event -> "late " + event.id));
    }

    private record AfterEachEvent(long delay) implements WatermarkGenerator<Event> {
        @Override
        public void onEvent(Event event, long time, WatermarkOutput out) {
            out.emitWatermark(new Watermark(time - delay - 1));
        }

        @Override
        public void onPeriodicEmit(WatermarkOutput out) {}
    }

    private static final class Rows extends ProcessWindowFunction<Event, String, Long, TimeWindow> {
        @Override
        public void process(Long key, Context context, Iterable<Event> events, Collector<String> out) {
            List<Long> ids = new ArrayList<>();
            events.forEach(event -> ids.add(event.id));
            ids.sort(null);
            out.collect(key + " " + context.window().getStart() + " " + context.window().getEnd() + " " + ids);
        }
    }

    private static final class Pairs extends ProcessJoinFunction<Event, Event, String> {
        @Override
        public void processElement(Event left, Event right, Context context, Collector<String> out) {
            out.collect(left.id + " " + right.id + " " + context.getTimestamp());
        }
    }

    /** The function of timers.rs. */
    private static final class Alarms extends KeyedProcessFunction<Long, Event, String> {
        @Override
        public void processElement(Event event, Context context, Collector<String> out) {
            if (event.id % 5 == 0) {
                context.timerService().deleteEventTimeTimer(event.time + 20);
            }
            long time = event.time + 10 * (event.id % 7);
            if (time > context.timerService().currentWatermark()) {
                context.timerService().registerEventTimeTimer(time);
            }
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<String> out) {
            out.collect(context.getCurrentKey() + " " + time);
            if (time % 70 == 0) {
                context.timerService().registerEventTimeTimer(time + 100_001);
            }
        }
    }
}

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.AsyncDataStream;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.datastream.WindowedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.ProcessFunction;
import org.apache.flink.streaming.api.functions.async.ResultFuture;
import org.apache.flink.streaming.api.functions.async.RichAsyncFunction;
import org.apache.flink.streaming.api.functions.co.KeyedBroadcastProcessFunction;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.ProcessingTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingProcessingTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingProcessingTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** A job for each operator. Each sink adds to the totals "count" and "sum". */
final class Operators {
    private static final Duration SECOND = Duration.ofSeconds(1), TENTH = Duration.ofMillis(100);
    private static final MapStateDescriptor<Long, Long> RULES = new MapStateDescriptor<>("rules", Types.LONG, Types.LONG);

    private final StreamExecutionEnvironment env;
    private final Options options;

    Operators(StreamExecutionEnvironment env, Options options) {
        this.env = env;
        this.options = options;
    }

    /** The totals that do not depend on timing. */
    static String[] checks(String operator) {
        return operator.equals("lateness") || operator.startsWith("processing") ? new String[0] : new String[] {"count", "sum"};
    }

    void build() {
        long all = options.events, half = all / 2;
        var tens = TumblingEventTimeWindows.of(Duration.ofSeconds(10));
        OutputTag<Event> side = new OutputTag<>("side", Event.type(options.serializer));
        switch (options.operator) {
            case "sliding" -> totals(timed(all).keyBy(e -> e.userId % 1000, Types.LONG)
                    .window(SlidingEventTimeWindows.of(SECOND.multipliedBy(options.ratio), SECOND)));
            case "session" -> totals(byUser(timed(all)).window(EventTimeSessionWindows.withGap(Duration.ofSeconds(2))));
            case "reduce" -> events(byUser(timed(all)).window(tens).reduce((a, b) -> { a.amount += b.amount; return a; }));
            case "whole-window" -> numbers(byUser(timed(all)).window(tens).process(new Sum()));
            case "lateness" -> {
                DataStream<Event> events = untimed(all);
                events = events.map(e -> { e.eventTime -= e.amount < 20 ? 1000 * e.amount : 0; return e; }, events.getType());
                var results = byUser(events.assignTimestampsAndWatermarks(watermarks())).window(tens)
                        .allowedLateness(Duration.ofSeconds(5)).sideOutputLateData(side)
                        .aggregate(new Workloads.CountAndSum());
                events(results.getSideOutput(side));
                results.sinkTo(context -> new Sinks.TotalsSink());
            }
            case "processing-tumbling" -> totals(byUser(untimed(all)).window(TumblingProcessingTimeWindows.of(TENTH)));
            case "processing-sliding" -> totals(byUser(untimed(all))
                    .window(SlidingProcessingTimeWindows.of(TENTH.multipliedBy(3), TENTH)));
            case "processing-session" -> totals(byUser(untimed(all)).window(ProcessingTimeSessionWindows.withGap(TENTH)));
            case "timers" -> numbers(byUser(timed(all)).process(new Reminder()));
            case "ttl" -> numbers(byUser(untimed(all)).map(new ExpiringCount()));
            case "side-output" -> {
                DataStream<Event> events = untimed(all);
                var others = events.process(new SplitErrors(side), events.getType());
                events(others.getSideOutput(side));
                events(others);
            }
            case "text-keys" -> numbered(untimed(all).map(e -> "customer-" + e.userId + "@example.com", Types.STRING).keyBy(name -> name, Types.STRING));
            case "many-keys" -> numbered(untimed(all).keyBy(e -> e.userId * 125 + e.eventTime % 125, Types.LONG));
            case "skew" -> numbered(untimed(all).keyBy(e -> e.amount < 800 ? 0 : e.userId, Types.LONG));
            case "wide-records" -> numbered(untimed(all).map(Operators::widened, Types.<Tuple2<Long, String[]>>TUPLE(Types.LONG, Types.OBJECT_ARRAY(Types.STRING)))
                    .keyBy(record -> record.f0, Types.LONG));
            case "long-chain" -> {
                DataStream<Event> events = untimed(all);
                for (int i = 0; i < 30; i++) {
                    int step = i;
                    events = events.map(e -> { e.amount += step; return e; }, events.getType());
                }
                events(events);
            }
            case "union" -> events(untimed(half).union(untimed(half)));
            case "connect" -> numbers(byUser(untimed(half)).connect(byUser(untimed(half))).process(new Numbering()));
            case "broadcast" -> numbers(byUser(untimed(all)).connect(untimed(100).broadcast(RULES)).process(new Rules()));
            case "join" -> numbers(byUser(timed(half)).intervalJoin(byUser(timed(half)))
                    .between(Duration.ofMillis(-500), Duration.ofMillis(500)).process(new AddAmounts()));
            case "async-ordered" -> numbers(AsyncDataStream.orderedWait(untimed(all), new Doubling(), 1, TimeUnit.HOURS, 1000));
            case "async-unordered" -> numbers(AsyncDataStream.unorderedWait(untimed(all), new Doubling(), 1, TimeUnit.HOURS, 1000));
            default -> throw new IllegalArgumentException("no such operator: " + options.operator);
        }
    }

    private static WatermarkStrategy<Event> watermarks() {
        return WatermarkStrategy.<Event>forBoundedOutOfOrderness(Duration.ofMillis(1)).withTimestampAssigner((e, t) -> e.eventTime);
    }

    private DataStream<Event> timed(long count) {
        return env.fromSource(Sources.events(count), watermarks(), "events", Event.type(options.serializer));
    }

    private DataStream<Event> untimed(long count) {
        return env.fromSource(Sources.events(count), WatermarkStrategy.noWatermarks(), "events", Event.type(options.serializer));
    }

    private static KeyedStream<Event, Long> byUser(DataStream<Event> events) {
        return events.keyBy(e -> e.userId, Types.LONG);
    }

    private static void totals(WindowedStream<Event, Long, TimeWindow> windows) {
        windows.aggregate(new Workloads.CountAndSum()).sinkTo(context -> new Sinks.TotalsSink());
    }

    private static void events(DataStream<Event> events) {
        events.sinkTo(context -> new Sinks.AmountSink());
    }

    private static void numbers(DataStream<Long> numbers) {
        numbers.sinkTo(context -> new Sinks.NumberSink());
    }

    private static Tuple2<Long, String[]> widened(Event e) {
        String[] texts = new String[10];
        Arrays.setAll(texts, i -> "x".repeat(40 + (int) e.amount % 20));
        return Tuple2.of(e.userId, texts);
    }

    private static <T> void numbered(KeyedStream<T, ?> records) {
        numbers(records.map(new RichMapFunction<T, Long>() {
            private transient ValueState<Long> seen;

            @Override
            public void open(OpenContext context) {
                seen = getRuntimeContext().getState(new ValueStateDescriptor<>("seen", Types.LONG));
            }

            @Override
            public Long map(T record) throws Exception {
                return increment(seen);
            }
        }, Types.LONG));
    }

    private static long increment(ValueState<Long> state) throws Exception {
        long seen = Workloads.orZero(state) + 1;
        state.update(seen);
        return seen;
    }

    private static final class Sum extends ProcessWindowFunction<Event, Long, Long, TimeWindow> {
        @Override
        public void process(Long user, Context context, Iterable<Event> events, Collector<Long> out) {
            long sum = 0;
            for (Event e : events) {
                sum += e.amount;
            }
            out.collect(sum);
        }
    }

    private static final class Reminder extends KeyedProcessFunction<Long, Event, Long> {
        @Override
        public void processElement(Event e, Context context, Collector<Long> out) {
            context.timerService().registerEventTimeTimer(e.eventTime + 5000);
        }

        @Override public void onTimer(long time, OnTimerContext context, Collector<Long> out) { out.collect(time); }
    }

    private static final class ExpiringCount extends RichMapFunction<Event, Long> {
        private transient ValueState<Long> seen;

        @Override
        public void open(OpenContext context) {
            var descriptor = new ValueStateDescriptor<>("seen", Types.LONG);
            descriptor.enableTimeToLive(StateTtlConfig.newBuilder(Duration.ofHours(1)).disableCleanupInBackground().build());
            seen = getRuntimeContext().getState(descriptor);
        }

        @Override public Long map(Event e) throws Exception { return increment(seen); }
    }

    private static final class SplitErrors extends ProcessFunction<Event, Event> {
        private final OutputTag<Event> errors;

        SplitErrors(OutputTag<Event> errors) { this.errors = errors; }

        @Override
        public void processElement(Event e, Context context, Collector<Event> out) {
            if ("error".equals(e.kind)) {
                context.output(errors, e);
            } else {
                out.collect(e);
            }
        }
    }

    private static final class Numbering extends KeyedCoProcessFunction<Long, Event, Event, Long> {
        private transient ValueState<Long> seen;

        @Override
        public void open(OpenContext context) {
            seen = getRuntimeContext().getState(new ValueStateDescriptor<>("seen", Types.LONG));
        }

        @Override public void processElement1(Event e, Context context, Collector<Long> out) throws Exception { out.collect(increment(seen)); }
        @Override public void processElement2(Event e, Context context, Collector<Long> out) throws Exception { out.collect(increment(seen)); }
    }

    private static final class Rules extends KeyedBroadcastProcessFunction<Long, Event, Event, Long> {
        @Override
        public void processElement(Event e, ReadOnlyContext context, Collector<Long> out) throws Exception {
            Long limit = context.getBroadcastState(RULES).get(e.amount);
            if (limit == null || limit >= 0) {
                out.collect(e.amount);
            }
        }

        @Override
        public void processBroadcastElement(Event rule, Context context, Collector<Long> out) throws Exception {
            context.getBroadcastState(RULES).put(rule.amount, rule.amount);
        }
    }

    private static final class AddAmounts extends ProcessJoinFunction<Event, Event, Long> {
        @Override
        public void processElement(Event left, Event right, Context context, Collector<Long> out) {
            out.collect(left.amount + right.amount);
        }
    }

    /** Each call is answered by another thread. */
    private static final class Doubling extends RichAsyncFunction<Event, Long> {
        private transient ExecutorService other;

        @Override public void open(OpenContext context) { other = Executors.newSingleThreadExecutor(); }
        @Override public void close() { other.shutdown(); }

        @Override
        public void asyncInvoke(Event e, ResultFuture<Long> result) {
            long amount = e.amount;
            other.execute(() -> result.complete(List.of(2 * amount)));
        }
    }
}

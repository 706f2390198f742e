import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Set;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple5;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.WindowedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** Nexmark's queries. src/nexmark has the format of their input, and what each does. */
public final class Nexmark {
    private static final Duration WINDOW = Duration.ofSeconds(10), SLIDE = Duration.ofSeconds(2);
    private static final TypeInformation<Tuple2<Long, Long>> PAIR = Types.TUPLE(Types.LONG, Types.LONG);
    private static final TypeInformation<Tuple3<Long, Long, Long>> TRIPLE = Types.TUPLE(Types.LONG, Types.LONG, Types.LONG);
    private static final TypeInformation<Tuple5<Long, Long, String, String, String>> SELLING =
            Types.TUPLE(Types.LONG, Types.LONG, Types.STRING, Types.STRING, Types.STRING);
    private static final TypeInformation<long[]> CELL = TypeInformation.of(long[].class);
    private static final WindowFunction<Long, Long, Long, TimeWindow> WEIGHED =
            (bidder, window, count, out) -> out.collect(bidder * count.iterator().next());
    private static final Set<String> STATES = Set.of("or", "id", "ca");

    /** Read before the clock starts. */
    static byte[] file;

    private Nexmark() {}

    /** A person, an auction or a bid. One object is used again for all, and never serialised. */
    public static final class Item {
        public byte kind;
        public long time, id, initialBid, reserve, expires, seller, category, auction, bidder, price;
        public String name, email, creditCard, city, state, description, channel, url, extra;

        Item fill(ByteBuffer in) {
            kind = in.get();
            time = in.getLong();
            switch (kind) {
                case 'P' -> {
                    id = in.getLong();
                    name = text(in); email = text(in); creditCard = text(in); city = text(in); state = text(in);
                }
                case 'A' -> {
                    id = in.getLong(); initialBid = in.getLong(); reserve = in.getLong();
                    expires = in.getLong(); seller = in.getLong(); category = in.getLong();
                    name = text(in); description = text(in);
                }
                default -> {
                    auction = in.getLong(); bidder = in.getLong(); price = in.getLong();
                    channel = text(in); url = text(in);
                }
            }
            extra = text(in);
            return this;
        }

        private static String text(ByteBuffer in) {
            int length = in.getChar(), start = in.position();
            in.position(start + length);
            return new String(in.array(), start, length, StandardCharsets.UTF_8);
        }
    }

    static void build(StreamExecutionEnvironment env, Options options) {
        try {
            file = file == null ? Files.readAllBytes(Path.of(options.input)) : file;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        WatermarkStrategy<Item> time = options.query < 5 ? WatermarkStrategy.noWatermarks()
                : WatermarkStrategy.<Item>forBoundedOutOfOrderness(Duration.ofSeconds(4)).withTimestampAssigner((e, t) -> e.time);
        DataStream<Item> events = env.fromSource(Sources.nexmark(), time, "events", TypeInformation.of(Item.class));
        switch (options.query) {
            case 0 -> bids(events).sinkTo(context -> new BidSink());
            case 1 -> bids(events).map(e -> { e.price = e.price * 908 / 1000; return e; }, events.getType()).sinkTo(context -> new BidSink());
            case 2 -> numbers(bids(events).filter(e -> e.auction % 123 == 0).map(e -> e.auction + e.price, Types.LONG));
            case 3 -> numbers(localSellers(events));
            case 5 -> numbers(greatest(bids(events).map(e -> e.auction, Types.LONG).keyBy(auction -> auction, Types.LONG)
                    .window(SlidingEventTimeWindows.of(WINDOW, SLIDE)), new Count(), SLIDE));
            case 7 -> numbers(greatest(bids(events).map(e -> Tuple2.of(e.auction, e.price), PAIR).keyBy(t -> t.f0, Types.LONG)
                    .window(TumblingEventTimeWindows.of(WINDOW)), new Highest(), WINDOW));
            case 8 -> numbers(newSellers(events));
            case 11 -> numbers(bids(events).map(e -> e.bidder, Types.LONG).keyBy(bidder -> bidder, Types.LONG)
                    .window(EventTimeSessionWindows.withGap(WINDOW)).aggregate(new Count(), WEIGHED, CELL, Types.LONG));
            default -> throw new IllegalArgumentException("no such query: " + options.query);
        }
    }

    private static DataStream<Item> bids(DataStream<Item> events) {
        return events.filter(e -> e.kind == 'B');
    }

    private static void numbers(DataStream<Long> numbers) {
        numbers.sinkTo(context -> new Sinks.NumberSink());
    }

    /** Keeps one number, which it changes in place. */
    private interface Figure<T> extends AggregateFunction<T, long[], Long> {
        @Override default long[] createAccumulator() { return new long[1]; }
        @Override default Long getResult(long[] cell) { return cell[0]; }
    }

    private static final class Count implements Figure<Long> {
        @Override public long[] add(Long id, long[] cell) { cell[0]++; return cell; }
        @Override public long[] merge(long[] a, long[] b) { a[0] += b[0]; return a; }
    }

    private static final class Highest implements Figure<Tuple2<Long, Long>> {
        @Override public long[] add(Tuple2<Long, Long> bid, long[] cell) { cell[0] = Math.max(cell[0], bid.f1); return cell; }
        @Override public long[] merge(long[] a, long[] b) { return a[0] > b[0] ? a : b; }
    }

    /** Takes a figure for each auction, and then the auction with the greatest. */
    private static <T> DataStream<Long> greatest(WindowedStream<T, Long, TimeWindow> windows, Figure<T> figure, Duration apart) {
        WindowFunction<Long, Tuple3<Long, Long, Long>, Long, TimeWindow> withEnd =
                (auction, window, result, out) -> out.collect(Tuple3.of(window.getEnd(), result.iterator().next(), auction));
        return windows.aggregate(figure, withEnd, CELL, TRIPLE)
                .keyBy(t -> t.f0, Types.LONG).window(TumblingEventTimeWindows.of(apart))
                .reduce((a, b) -> a.f1 > b.f1 || (a.f1.equals(b.f1) && a.f2 > b.f2) ? a : b.copy())
                .map(t -> t.f1 + t.f2, Types.LONG);
    }

    private static DataStream<Long> localSellers(DataStream<Item> events) {
        return events.filter(e -> e.kind == 'A' ? e.category == 10 : e.kind == 'P' && STATES.contains(e.state))
                .map(e -> e.kind == 'A' ? Tuple5.of(e.seller, e.id, "", "", "") : Tuple5.of(e.id, -1L, e.name, e.city, e.state), SELLING)
                .keyBy(t -> t.f0, Types.LONG).flatMap(new Sellers());
    }

    private static DataStream<Long> newSellers(DataStream<Item> events) {
        TypeInformation<Tuple3<Long, String, Long>> side = Types.TUPLE(Types.LONG, Types.STRING, Types.LONG);
        return events.filter(e -> e.kind != 'B')
                .map(e -> e.kind == 'P' ? Tuple3.of(e.id, e.name, 0L) : Tuple3.of(e.seller, "", 1L), side)
                .keyBy(t -> t.f0, Types.LONG).window(TumblingEventTimeWindows.of(WINDOW))
                .reduce((a, b) -> Tuple3.of(a.f0, a.f1.isEmpty() ? b.f1 : a.f1, a.f2 + b.f2))
                .filter(t -> !t.f1.isEmpty() && t.f2 > 0).map(t -> t.f0 + t.f1.length(), Types.LONG);
    }

    private static final class Sellers extends RichFlatMapFunction<Tuple5<Long, Long, String, String, String>, Long> {
        private transient ValueState<Tuple5<Long, Long, String, String, String>> person;
        private transient ListState<Long> waiting;

        @Override
        public void open(OpenContext context) {
            person = getRuntimeContext().getState(new ValueStateDescriptor<>("person", SELLING));
            waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("auctions", Types.LONG));
        }

        @Override
        public void flatMap(Tuple5<Long, Long, String, String, String> side, Collector<Long> out) throws Exception {
            if (side.f1 < 0) {
                for (long auction : waiting.get()) {
                    out.collect(auction + side.f2.length());
                }
                waiting.clear();
                person.update(side.copy());
                return;
            }
            var known = person.value();
            if (known == null) {
                waiting.add(side.f1);
            } else {
                out.collect(side.f1 + known.f2.length());
            }
        }
    }

    private static final class BidSink extends Sinks.Tally<Item> {
        BidSink() { super("count", "sum"); }

        @Override long weigh(Item bid) { return bid.price + bid.url.length(); }
    }
}

pragma circom 2.2.0;

bus Point() {
    signal x;
    signal y;
}

// Has buses among its inputs, logs a private value, and loops for as long as `steps` says.
template Segment() {
    input Point() ends[2];
    input signal steps;
    output signal area;

    log("x is", ends[0].x);
    var sum = 0;
    for (var i = 0; i < steps; i++) sum += i;
    signal counted <-- sum;
    signal square <== counted * counted;
    area <== (ends[1].x - ends[0].x) * (ends[1].y - ends[0].y);
}

component main = Segment();

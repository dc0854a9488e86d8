pragma circom 2.1.0;

// Holds only if `value` is from 0 to 2^bits - 1.
template InRange(bits) {
    signal input value;
    signal bit[bits];

    var sum = 0;
    for (var i = 0; i < bits; i++) {
        bit[i] <-- (value >> i) & 1;
        bit[i] * (bit[i] - 1) === 0;
        sum += bit[i] * 2 ** i;
    }
    sum === value;
}

// Shows that an account's private trades, each a price and a quantity, earned at least `minimum`.
// A purchase has a negative quantity. Only the net quantity is revealed.
template Solvent(count) {
    signal input account;
    signal input minimum;
    signal input trades[count][2];
    signal output netQuantity;

    signal earned[count];
    var total = 0;
    var quantity = 0;
    for (var i = 0; i < count; i++) {
        earned[i] <== trades[i][0] * trades[i][1];
        total += earned[i];
        quantity += trades[i][1];
    }
    netQuantity <== quantity;
    InRange(40)(total - minimum);
}

component main {public [account, minimum]} = Solvent(3);

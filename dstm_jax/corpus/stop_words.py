"""English function words, and the verbs and fillers that go with any subject."""

ENGLISH_STOP_WORDS = frozenset(
    """
    a an the this that these those some any no none each every either neither both all another
    other others such same own many much more most few fewer less least several enough

    i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his
    himself she her hers herself it its itself they them their theirs themselves one ones
    someone somebody something anyone anybody anything everyone everybody everything nobody nothing

    what which who whom whose when where why how whatever whichever whoever whenever wherever
    whether

    am is are was were be been being do does did doing done have has had having can cannot could
    may might must shall should will would ought get gets got getting let

    i'm i've i'd i'll we're we've we'd we'll you're you've you'd you'll he'd he'll she'd she'll
    it'll it'd they're they've they'd they'll that'll isn't aren't wasn't weren't don't doesn't
    didn't haven't hasn't hadn't can't couldn't mustn't shan't shouldn't won't wouldn't ain't
    im ive isnt arent wasnt dont doesnt didnt havent cant couldnt wouldnt thats

    about above across after against along among amongst around as at before behind below beneath
    beside besides between beyond by despite down during except for from in inside into near of
    off on onto out outside over per since through throughout till to toward towards under unlike
    until up upon versus via vs with within without

    and but or nor so yet if then else than because although though while whereas unless however
    therefore thus hence otherwise

    not yes also too very just only even still already again ever never always often sometimes
    here there now once quite rather really almost perhaps maybe anyway instead indeed well
    somehow somewhere anywhere everywhere etc eg ie re rt

    go goes going went gone come comes came make makes made making take takes took taken give
    gives gave given put say says said saying tell tells told see sees saw seen know knows knew
    known think thinks thought want wants wanted need needs needed try tries tried trying use uses
    used using seem seems seemed like likes look looks thing things way ways lot lots

    please thanks thank ok okay oh hi hello actually probably certainly simply especially usually
    sure
    """.split()  # noqa: SIM905
)

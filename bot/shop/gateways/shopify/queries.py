"""The GraphQL that the bot sends. Page sizes keep each query under the cost limit of 1,000."""

# `presentmentMoney` is in the currency that the customer paid, which a refund must use too.
_MONEY = "fragment Money on MoneyBag { presentmentMoney { amount } }"

_BUYER = """
fragment Buyer on Order {
  email phone
  billingAddress { phone countryCodeV2 }
  shippingAddress { countryCodeV2 }
}"""

_LINES = """
fragment Lines on LineItemConnection {
  pageInfo { hasNextPage endCursor }
  nodes {
    id name quantity refundableQuantity unfulfilledQuantity requiresShipping restockable
    price: originalTotalSet { ...Money }
    discountAllocations { amountSet: allocatedAmountSet { ...Money } }
    taxLines { amountSet: priceSet { ...Money } }
  }
}"""

_REFUND = """
fragment Refund on Refund {
  id note
  transactions(first: 20) { nodes { id kind status errorCode amountSet { ...Money } } }
}"""

_PRODUCT = """
fragment Product on Product {
  id title status onlineStoreUrl hasOnlyDefaultVariant options { values }
  hidden: metafield(namespace: "seo", key: "hidden") { value }
}"""

_FRAGMENTS = {
    "Buyer": _BUYER,
    "Lines": _LINES,
    "Refund": _REFUND,
    "Product": _PRODUCT,
    "Money": _MONEY,
}
"""A fragment may use those that follow it."""


def _with_fragments(document: str) -> str:
    """Add the fragments that a document uses. GraphQL forbids unused ones."""
    for name, fragment in _FRAGMENTS.items():
        if f"...{name} " in document:
            document += fragment
    return document


SCOPES = "query Scopes { currentAppInstallation { accessScopes { handle } } }"

# The oldest order shows how far back the app can see, and whether it may see buyers at all.
FIND_ORDERS = _with_fragments("""
query FindOrders($query: String!, $first: Int!) {
  shop { orderNumberFormatPrefix orderNumberFormatSuffix }
  currentAppInstallation { accessScopes { handle } }
  oldest: orders(first: 1, sortKey: CREATED_AT) { nodes { id name number ...Buyer } }
  orders(first: $first, query: $query, sortKey: CREATED_AT, reverse: true) {
    nodes { id name number confirmationNumber email }
  }
}""")

ORDER = _with_fragments("""
query Order($id: ID!) {
  shop { ianaTimezone }
  order(id: $id) {
    id name confirmationNumber presentmentCurrencyCode taxesIncluded cancelledAt returnStatus
    ...Buyer disputes { status }
    totalPriceSet { ...Money }
    totalTaxSet { ...Money }
    totalReceivedSet { ...Money }
    totalRefundedSet { ...Money }
    lineItems(first: 40) { ...Lines }
    shippingLines(first: 10) {
      nodes {
        price: originalPriceSet { ...Money }
        discountAllocations { amountSet: allocatedAmountSet { ...Money } }
        taxLines { amountSet: priceSet { ...Money } }
      }
    }
    transactions {
      id kind status gateway manualPaymentGateway parentTransaction { id } amountSet { ...Money }
    }
    refunds {
      note
      refundLineItems(first: 100) { pageInfo { hasNextPage } nodes { quantity lineItem { id } } }
    }
    fulfillments {
      status displayStatus requiresShipping createdAt estimatedDeliveryAt deliveredAt
      trackingInfo { company number url }
      fulfillmentLineItems(first: 50) {
        pageInfo { hasNextPage }
        nodes { quantity lineItem { id } }
      }
    }
  }
}""")

MORE_LINES = _with_fragments("""
query MoreLines($id: ID!, $after: String!) {
  order(id: $id) { lineItems(first: 80, after: $after) { ...Lines } }
}""")

REFUNDS = _with_fragments("""
query Refunds($id: ID!) {
  order(id: $id) { refunds { ...Refund } }
}""")

SUGGEST_REFUND = _with_fragments("""
query SuggestRefund($id: ID!, $lines: [RefundLineItemInput!]!, $restocks: Boolean!) {
  order(id: $id) {
    suggestedRefund(refundLineItems: $lines, refundShipping: true) {
      maximumRefundableSet { ...Money }
      shipping { amountSet { ...Money } }
      refundLineItems {
        lineItem { id } quantity location @include(if: $restocks) { id }
      }
    }
  }
}""")

CREATE_REFUND = _with_fragments("""
mutation CreateRefund($input: RefundInput!, $key: String!) {
  refundCreate(input: $input) @idempotent(key: $key) {
    refund { ...Refund }
    userErrors { message }
  }
}""")

PRODUCTS = _with_fragments("""
query Products($query: String!, $sort: ProductSortKeys!, $reverse: Boolean!) {
  products(first: 100, query: $query, sortKey: $sort, reverse: $reverse) {
    nodes { ...Product }
  }
}""")

VARIANTS = _with_fragments("""
query Variants($id: ID!, $after: String) {
  shop { currencyCode taxesIncluded }
  product(id: $id) {
    ...Product variants(first: 250, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes {
        price taxable availableForSale inventoryQuantity inventoryItem { tracked }
        selectedOptions { value }
      }
    }
  }
}""")

POLICIES = "query Policies { shop { shopPolicies { type title body url } } }"
